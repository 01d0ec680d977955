"""What a failure's or a skip's text hints at. A PR can print any of it, so a hint never passes a test."""

import re
from collections.abc import Sequence
from itertools import takewhile

_EITHER_CODES = "EL0004 207001 207018 507014 507034 507017 507046 EE1002 EI0002 EI0006 507057 507013 107001 EL0002"
_EITHER_SIDE = (*_EITHER_CODES.split(), "NPU out of memory")
_CODES = (
    "507053 507055 507054 507056 507010 507033 507901 EL0001 EJ0002 E39007 "  # a sick device
    "507008 207004 507899 500004 207006 EL0007 "  # the runner's set-up
    "EJ0001 EJ0003 EL0005 E30003 "  # someone else has the device or the port
)
_PHRASES = (
    "hbm Multi-bit ECC error",
    "ret is -80(?:20|05)",
    "Can't get ascend_hal device count",
    r"lib(?:hccl|ascend_hal)\.so: cannot open",
    "Unsupported soc version",
    "Address already in use",
    "No space left on device",
    "Disk quota exceeded",
    "bwrap: ",
)
_MACHINE = re.compile("|".join([rf"(?<![\w.])(?:{'|'.join((*_CODES.split(), *_EITHER_SIDE))})(?!\w)", *_PHRASES]))

_DEVICE = r"(?:npus?|ascend|cards?|devices?|accelerators?|torch_npu)"
_NUMBERS = {"two": 2, "four": 4, "eight": 8, "sixteen": 16, "两": 2, "双": 2, "四": 4, "八": 8}
_NUMBER = rf"(?<![a-z0-9._])(\d{{1,2}}|{'|'.join(_NUMBERS)})"
_DEVICES = rf"(?:\+| or more|[张块个])?[ -]?(?:{_DEVICE}(?![a-z])|卡)"
_DEMANDED = re.compile(
    rf"multi-npu {_NUMBER} |(?:least|needs?|requires?|(?:less|fewer) than) {_NUMBER}{_DEVICES}", re.IGNORECASE
)
_MORE_THAN = re.compile(rf"more than {_NUMBER}{_DEVICES}", re.IGNORECASE)
_MENTIONED = re.compile(
    rf"{_NUMBER}{_DEVICES}|(?:(?:device|npu|card)[ _]count|num_(?:npu|device)s|{_DEVICE})\W* (?:<|>=) ?{_NUMBER}\b",
    re.IGNORECASE,
)
_SEVERAL = re.compile(
    rf"\bmulti(?:ple)?[ _-]?{_DEVICE}\b|\bmore than one {_DEVICE}\b|多[张块个]?(?:卡|npu)"
    rf"|\bonly (?:one|1|a single) {_DEVICE}(?: {_DEVICE})?(?: is)? (?:detected|available|found|present|visible)",
    re.IGNORECASE,
)
_LACK = re.compile(
    rf"\b(?:no|not enough|insufficient|without|needs?|requires?) (?:(?:an?|more|available) )*{_DEVICE}"
    rf"(?: {_DEVICE})*(?:$|[.,;:)]| (?:is|available|found|detected|present|to|on|here)\b)"
    rf"|\b{_DEVICE} (?:is |are )?(?:not available|unavailable|not found|not present|required)"
    r"|could not import 'torch_npu'|\bnpu[ -]only\b|\bonly (?:runs? )?(?:on|for) npus?$"
    r"|(?:没有|未检测到|需要)(?:可用的)? ?npu(?:设备|卡|环境)?$|npu ?(?:设备)?不可用|卡数不足",
    re.IGNORECASE,
)
_FEATURE_ON_DEVICE = re.compile(rf"\b(?:on|for|in) (?:the |this )?(?:{_DEVICE} )+(?=(?:is|are|not)\b)", re.IGNORECASE)
_DEFECT = re.compile(r"\b(?:fail|hang|crash|flaky|broken|bug|slow|times? out|wrong)", re.IGNORECASE)
_OTHER_VENDOR = re.compile(r"\b(?:cuda|gpus?|xpu|mps|rocm)\b", re.IGNORECASE)
_OUR_VENDOR = re.compile(r"(?<![a-z])(?:npu|ascend)", re.IGNORECASE)
_ONLY_ON = re.compile(r"Only run on \[(.*)\], current device is")
_MISSING_NAME = re.compile(
    r"^(Attribute|Import|ModuleNotFound|Key)Error|no option named|fixture '.*' not found|not found in `markers`"
)
_TOKEN = re.compile(r"[\w.:+-]+|\S")
_VARYING = re.compile(r"0x[0-9a-f]+|\d+(?:\.\d+)?", re.IGNORECASE)
_INCIDENTAL = re.compile(r"0x[0-9a-f]+|\d+(?:[.:-]\d+)+|\d{4,}|pid\W{1,2}\d+", re.IGNORECASE)


def machine_sign(text: str) -> str:
    """The first words in the text that may mean a fault of the machine, or nothing."""
    found = _MACHINE.search(text)
    return found[0] if found else ""


def may_be_the_tests(sign: str) -> bool:
    """Whether a test can bring this about on a sound machine."""
    return sign in _EITHER_SIDE


def _number(pattern: re.Pattern[str], text: str) -> int:
    word = "".join(found.groups("")).lower() if (found := pattern.search(text)) else "0"
    return int(word) if word.isdecimal() else _NUMBERS.get(word, 0)


def cards_wanted(skip_reason: str) -> int | None:
    """How many devices a skipped test says that it lacks; None if it was skipped for another reason."""
    if _OTHER_VENDOR.search(skip_reason) and not _OUR_VENDOR.search(skip_reason):
        return None
    if count := _number(_DEMANDED, skip_reason):
        return count
    if not _DEFECT.search(skip_reason):
        if count := _number(_MORE_THAN, skip_reason):
            return count + 1
        if (count := _number(_MENTIONED, skip_reason)) > 1:
            return count
        if _SEVERAL.search(skip_reason):
            return 2
    return 1 if _LACK.search(_FEATURE_ON_DEVICE.sub("", skip_reason)) else None


def chips_wanted(skip_reason: str) -> list[str] | None:
    found = _ONLY_ON.search(skip_reason)
    return re.findall(r"\w+", found[1]) if found else None


def is_missing_name(headline: str) -> bool:
    """Whether a failure is of a kind that importing the rest of the suite, as plain pytest does, can prevent."""
    return bool(_MISSING_NAME.search(headline))


def cause(headline: str) -> str:
    """The same for two failures that differ only in numbers and addresses."""
    return _VARYING.sub("#", headline)


def mask_incidentals(headline: str) -> str:
    """Mask times, addresses and process ids. Counts and exit codes stay."""
    return _INCIDENTAL.sub("#", headline)


def _get_header(signature: str) -> str:
    return signature.partition("\n")[0]


def have_same_headers(signatures: Sequence[str], others: Sequence[str]) -> bool:
    return set(map(_get_header, signatures)) <= set(map(_get_header, others))


def _matches_stable_tokens(signature: str, samples: Sequence[str]) -> bool:
    """Whether `signature` has the tokens on which all `samples`, of one failure, agree."""
    tokens, sample_tokens = _TOKEN.findall(signature), [_TOKEN.findall(each) for each in samples]
    columns = list(zip(*sample_tokens, strict=False))
    if len(set(map(len, sample_tokens))) > 1:
        prefix = [column[0] for column in takewhile(lambda column: len({*column}) == 1, columns)]
        return tokens[: len(prefix)] == prefix
    return len(tokens) == len(columns) and all(len({*c}) > 1 or t == c[0] for t, c in zip(tokens, columns, strict=True))


def includes_all(expected: Sequence[str], actual: Sequence[str], repetitions: Sequence[Sequence[str]]) -> bool:
    """Whether each signature in `actual` is in `expected`, apart from the tokens that vary in its `repetitions`."""
    for signature in set(actual).difference(expected):
        header = _get_header(signature)
        samples = [each for run in (expected, *repetitions) for each in run if _get_header(each) == header]
        if len(repetitions) < 2 or not samples or not _matches_stable_tokens(signature, samples):
            return False
    return True
