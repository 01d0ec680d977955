"""What git itself reads as the trailers of a commit message."""

import subprocess

from bot.git.process import environment


def parse_trailers(message):
    command = ["git", "interpret-trailers", "--parse"]
    output = subprocess.run(command, input=message.encode(), capture_output=True, env=environment(), check=True).stdout
    return output.decode().split("\n")[:-1]
