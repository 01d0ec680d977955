"""The errors that cross the agent's modules."""


class SetupError(Exception):
    """Something that the runner's operator can mend. The message names the cause and the cure."""


class MachineFault(Exception):
    """This attempt failed through no fault of the code under test."""


class BadCode(Exception):
    """The code or its build cannot be unpacked, on any machine."""


class StaleBuild(MachineFault):
    """The tree differs in a file that went into the build that it was given."""


class BadRules(Exception):
    """The target branch's rules name something that the tree lacks."""
