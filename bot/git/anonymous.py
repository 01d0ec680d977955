"""Whether anyone may fetch a repository. It costs one git request, and no API call."""

import os
import re
from pathlib import Path

from bot.git.process import Git, GitError

TIMEOUT_SECONDS = 15
_DENIED = re.compile(r"not found|error: 40[1-4]|Authentication failed|could not read Username")


async def probe_anonymous_access(url: str) -> bool | None:
    """Return whether `url` can be fetched without credentials, or None if its server gave no clear answer."""
    arguments = ("ls-remote", "--heads", "--", re.sub(r"(?<=://)[^/]*@", "", url, count=1), "HEAD")
    try:
        # Without HOME, curl would take credentials from the account's `.netrc`.
        await Git(Path(os.devnull)).run(*arguments, env={"HOME": os.devnull}, seconds=TIMEOUT_SECONDS)
    except GitError as error:
        return False if _DENIED.search(str(error)) else None
    return True
