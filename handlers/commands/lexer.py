"""Tokenizing a line of English or Chinese prose into the word classes that `objections` matches."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache

# The key is the class's symbol. It is in upper case for a word that is typed with a command prefix.
WORD_CLASSES = {
    # The names of commands, and their synonyms.
    "l": "lgtm",
    "v": "approve|approved|approving|approval|approvals|vote|votes|批准|审批|投票|审核通过|检视通过",
    "a": "review|+1|consent|同意|通过|票",
    "m": "merge|merged|merging|land|合入|合并|合进去|合",
    "k": "cla",
    "h": "hold|holding|hold off|hold off on|nack|lbtm|dnm|暂停|挂起|暂缓|搁置",
    "g": "on hold",
    "b": "reject|deny|decline|veto|block|blocked|blocking|wait|pause|freeze|wip|request changes|changes requested"
    "|拒绝|驳回|否决|阻止|阻塞|等待|等等|等一下|保留",
    # Negations. Those of class `c` rarely have another meaning next to a vote; those of `r` and `o` often do.
    "c": "cancel|cancels|canceled|cancelled|canceling|cancelling|withdraw|withdrawn|withdrawing|withdrew|revoke"
    "|revoked|revoking|retract|retracted|retracting|rescind|rescinded|rescinding|take back|taking back|-1"
    "|no longer"
    "|取消|撤回|撤销|撤消|收回|作废|撤|不算",
    "r": "remove|removed|removing|rm|undo|revert|delete|del|drop|dropping|clear|reset|dismiss|lift|lifting|release"
    "|ignore|disregard|abort|rollback|roll back|un|dis|移除|删除|去除|去掉|解除|清除|回退|撤下|忽略|无效",
    "o": "no|not|off|false|c|can|不|否",
    "n": "do not|don't|dont|should not|shouldn't|must not|not ready to|not ready for|stop"
    "|this cannot|this can't|pr cannot|pr can't|we cannot|we can't|let's not"
    "|不要|别|勿|不能|不可以|不可|不应|不应该|禁止|停止|不建议|不同意",
    # Determiners and objects that refer to the PR or to the writer's own command.
    "t": "my|our|the|this|it|pr|mr|pull request|previous|earlier|prior|last|this change|this patch|this one"
    "|我|的|这个|这|此|该|本|之前|先前|刚才|上面|这个改动|这个修改|此改动|此修改",
    # Words that start a subordinate clause, a main clause, or both a main clause and a prohibition.
    "s": "until|till|before|yet|now|for now|because|since|as|while|pending|due to|given|thanks|等|直到|因为|谢谢",
    ",": "please|pls|plz|so|but|let's|i'll|i will|i am|i'm|we should|请|先|暂时|建议|麻烦|所以",
    ",n": "先不|先不要|暂不|暂时不|暂时不要|暂时不能",
    "?": "吗",
    "": "be|is|一下|吧|啊|呀|哈|了|住|掉|还|已|再",
    "x": "要不要|能不能",
}
TYPO_KEYWORDS = ("lgtm", "approve", "cancel", "remove", "withdraw")
PREFIXED_TYPO_KEYWORDS = (*TYPO_KEYWORDS, "hold", "merge", "reject")
ABBREVIATED_KEYWORDS = ("lgtm", "approve")
MAX_WORD_LENGTH = 20

_SYMBOLS = {word: symbol for symbol, words in WORD_CLASSES.items() for word in words.split("|")}
_COMPOUND_PARTS = {word.replace(" ", ""): symbol for word, symbol in _SYMBOLS.items() if symbol in tuple("lvmhgcrn")}
_PUNCTUATION = {**dict.fromkeys(",:()=", ","), **dict.fromkeys(".;!。", "."), "?": "?"}
_HAN = r"\u3400-\u9fff"
_LETTER = rf"[^\W\d_{_HAN}]"
_PHRASES = "|".join(
    re.escape(word).replace(r"\ ", "[ _-]") + (rf"(?!{_LETTER}|\d)" if word.isascii() else "")
    for word in sorted(_SYMBOLS, key=len, reverse=True)
    if not re.fullmatch("[a-z]+", word)
)
_SEGMENT = r"[a-z0-9_.*{}\[\]<>$%+@~-]++"
_URL_OR_PATH = re.compile(
    rf"(?:://|www\.)(?:(?!,/)[!-~]|(?<=[/=#])[{_HAN}]++)++"
    rf"|(?:(?<=[a-z0-9}}\]>])|(?<![\w.~])(?:\.\.?|~)|\$\(\w++\)|(?=/{_SEGMENT}/|/[\w-]++\.[a-z]{{1,4}}\b))"
    rf"(?:[/\\](?:{_SEGMENT}|[{_HAN}]++(?=/)))++"
)
_TOKEN = re.compile(
    rf"@[a-z0-9_-]++|(?P<dash>(?<= )-(?= )|[–—]++)"
    rf"|(?P<prefix>^[/、\\] |/[*_]*+|(?<!\S)[、\\!])?(?P<word>{_PHRASES}|{_LETTER}++)|[^\s*_~/#-]"
)
_LOOKALIKES = str.maketrans("∕⁄’", "//'")
# The traditional characters of the words in `WORD_CLASSES`.
_TO_SIMPLIFIED = str.maketrans(
    "準審過檢視併並進暫掛緩擱絕駁決銷廢刪無別應該議這個剛現為謝請時煩嗎還動",
    "准审过检视并并进暂挂缓搁绝驳决销废删无别应该议这个刚现为谢请时烦吗还动",
)


@dataclass(frozen=True, slots=True)
class Token:
    symbol: str
    keyword: str
    """The entry of `WORD_CLASSES` that the word spells or misspells."""
    offset: int
    is_typo: bool = False


def normalize_line(line: str) -> str:
    """Map full-width characters to ASCII, drop invisible ones, and collapse whitespace."""
    if not line.isascii():
        line = unicodedata.normalize("NFKC", line).translate(_LOOKALIKES)
        line = "".join(character for character in line if unicodedata.category(character) != "Cf")
    return " ".join(line.split())


@lru_cache(maxsize=256)
def _list_deletions(word: str) -> frozenset[str]:
    return frozenset(word[:index] + word[index + 1 :] for index in range(len(word) + 1))


def is_typo(word: str, keyword: str) -> bool:
    """Return whether `word` is `keyword` with one letter added, dropped or replaced, or with its letters reordered."""
    if abs(len(word) - len(keyword)) > 1:
        return False
    return sorted(word) == sorted(keyword) or not _list_deletions(word).isdisjoint(_list_deletions(keyword))


def _correct_typo(word: str, *, has_prefix: bool, is_first: bool = False) -> str | None:
    keywords = PREFIXED_TYPO_KEYWORDS if has_prefix else TYPO_KEYWORDS
    # Inside a sentence, `/old` is a directory and not a misspelt `/hold`.
    candidates = (keyword for keyword in keywords if (has_prefix and is_first) or keyword[0] == word[0])
    return next((keyword for keyword in candidates if is_typo(word, keyword)), None)


@lru_cache(maxsize=4096)
def _find_keywords(word: str, has_prefix: bool, is_first: bool, is_argument: bool) -> tuple[str, ...]:
    """Return the keywords that `word` spells: none, one, or the two of a compound such as `unapprove`."""
    if word in _SYMBOLS or word in _COMPOUND_PARTS:
        return (word,)
    if keyword := _correct_typo(word, has_prefix=has_prefix, is_first=is_first):
        return (keyword,)
    if has_prefix and is_first and len(word) > 1:
        for keyword in ABBREVIATED_KEYWORDS:
            if keyword.startswith(word):
                return (keyword,)
    if is_argument and word.startswith("can") and SequenceMatcher(None, word, "cancel").ratio() > 0.65:
        return ("cancel",)
    for index in range(2, len(word) - 2):
        head, tail = word[:index], word[index:]
        if head in _COMPOUND_PARTS:
            if tail in _COMPOUND_PARTS:
                return head, tail
            if has_prefix and (keyword := _correct_typo(tail, has_prefix=True)):
                return head, keyword
    return ()


def tokenize_line(line: str) -> Iterator[Token]:
    """Yield the tokens of a normalized line. Unknown words, paths and URLs have the symbol `x`."""
    masked = _URL_OR_PATH.sub(lambda match: "0".ljust(len(match[0])), line.lower().translate(_TO_SIMPLIFIED))
    is_first, is_argument = True, False
    for match in _TOKEN.finditer(masked):
        word, has_prefix = match["word"], bool(match["prefix"])
        if not word:
            is_separator = match["dash"] or len(match[0]) > 1
            yield Token("," if is_separator else _PUNCTUATION.get(match[0], "x"), "", match.start())
            continue
        word = re.sub(r"(?<=\w)[_-]", " ", word)
        keywords = _find_keywords(word, has_prefix, is_first, is_argument) if len(word) <= MAX_WORD_LENGTH else ()
        for index, keyword in enumerate(keywords or ("",)):
            symbols = _SYMBOLS.get(keyword, _COMPOUND_PARTS.get(keyword, "x"))
            for symbol in symbols.upper() if has_prefix and index == 0 else symbols:
                yield Token(symbol, keyword, match.start(), is_typo=keyword not in word)
        is_first, is_argument = False, has_prefix
