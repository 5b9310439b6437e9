"""Cleaning and tokenising, the same in training and serving, and the way back to readable text."""

import functools
import html
import re
import unicodedata
from collections.abc import Sequence
from enum import IntEnum

import regex

PLACEHOLDERS = frozenset({"<url>", "<email>", "<user>", "<phone>"})
TERMINALS = frozenset({".", "?", "!", "..."})


class Kind(IntEnum):
    PADDING = 0
    WORD = 1
    EMOJI = 2
    TERMINAL = 3
    MARK = 4
    PLACEHOLDER = 5


_TYPOGRAPHY = str.maketrans(
    {"’": "'", "‘": "'", "ʼ": "'", "“": '"', "”": '"', "。": ".", "–": "-", "—": " - "}
    | dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufeff\u202a\u202b\u202c\u202d\u202e", "")
)
_ENTITY = re.compile(r"&#?\w{1,10};")
_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]")
_HTML_TAG = re.compile(r"</?(?:[abipu]|br|em|strong|span|div|img|[ou]l|li)(?: [^<>=]*=[^<>]*| ?/)?>", re.IGNORECASE)
_QUOTED_LINE = re.compile(r"^[ \t]*>(?![:.<_]).*$", re.MULTILINE)
_LEADING_HANDLES = re.compile(r"^\s*(?:RT\s+(?=@))?(?:\.?@\w+[:,]?(?:\s+|$))+")
# (A substring that must be there, pattern, replacement). The substring test spares most texts most patterns.
_REWRITES = [
    ("](", re.compile(r"\[([^\[\]]*)\]\((?:[^()]|\([^()]*\))*\)"), r"\1"),
    ("*", re.compile(r"(?<!\w)(\*{1,3})(?=\S)([^*\n]+)(?<=\S)\1"), r"\2"),
    ("~~", re.compile(r"~~"), ""),
    ("://", re.compile(r"(?:https?|ftp)://\S*[^\s.,!?)\"']", re.IGNORECASE), "<url>"),
    ("@", re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+"), "<email>"),
    ("@", re.compile(r"(?<!\w)@\w+"), "<user>"),
    ("u/", re.compile(r"(?<![\w/])/?u/[\w-]+"), "<user>"),
]
_MAY_HOLD_ADDRESS = re.compile(r"\.[a-zA-Z]")
_ADDRESS = re.compile(
    r"(?<![\w.-])(?:www\.[\w.-]+\w|(?:[\w-]+\.)+(?:com|org|net|edu|gov|io|co\.uk|[a-z]{2,4}(?=/\w))\b)"
    r"(?:/\S*[^\s.,!?)\"'])?",
    re.IGNORECASE,
)
_MAY_HOLD_PHONE = re.compile(r"\d\d")
_PHONE = re.compile(
    r"(?<![\w$])(?<!\d[.,])(?:\+\d(?:[ .()-]{0,2}\d){6,14}|\(?0\d(?:[ .()-]{0,2}\d){7,10}"
    r"|(?:1[ .-]?)?\(?\d{3}\)?[ .-]?\d{3}[ .-]?\d{4}|\d{3}-\d{4})(?!\w)"
)
_DELETED = ("[deleted]", "[removed]")
# In a text with none of these, `clean` changes only the spacing. Arrow runs it, so it is also valid RE2.
MAY_NEED_CLEANING = "|".join(
    [
        "[^ -~]|[&>]",
        _MAY_HOLD_ADDRESS.pattern,
        _MAY_HOLD_PHONE.pattern,
        *map(re.escape, [*_DELETED, *(sign for sign, _, _ in _REWRITES)]),
    ]
)

_LETTERS = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}\u200c\u200d]*"
_TOKEN = regex.compile(
    rf"""(?:\p{{L}}\.){{2,}}(?!\p{{L}})             # u.s., p.m.
    | (?:[Mm]rs?|[Mm]s|[Dd]r|vs)\.(?![.!?])
    | {_LETTERS}(?:(?:['_-]|(?<=\d)[.,:](?=\d)){_LETTERS})*
    | [.!?]+
    | <(?:url|email|user|phone)>
    | (?:[:;]['-]?[()DPpd/]|<3)(?![\p{{L}}\p{{N}}])   # emoticons
    | (?=\S)\X""",
    regex.VERBOSE,
)
_EMOJI = regex.compile(r"\p{Extended_Pictographic}|\p{Regional_Indicator}|[:;<].")
_JOINS_LEFT = TERMINALS | frozenset(",;:)]}%/")
_JOINS_RIGHT = frozenset("([{$#£€/¿¡")


def clean(text: str) -> str:
    """Strip markup and replace what identifies a person with a placeholder. Letter case stays."""
    if "&" in text:
        for _ in range(2):  # Reddit escapes its own escapes: &amp;gt;
            text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY))
    if not text.isprintable():
        text = _CONTROL.sub(" ", text)
    if ">" in text:
        text = _HTML_TAG.sub(" ", text)
        text = _QUOTED_LINE.sub("", text).strip() or text.replace(">", " ")
    if "@" in text:
        text = _LEADING_HANDLES.sub("", text)
    for sign, pattern, replacement in _REWRITES:
        if sign in text:
            text = pattern.sub(replacement, text)
    if _MAY_HOLD_ADDRESS.search(text):
        text = _ADDRESS.sub("<url>", text)
    if _MAY_HOLD_PHONE.search(text):
        text = _PHONE.sub("<phone>", text)
    text = " ".join(text.split())
    return "" if text in _DELETED else text


def split(text: str) -> list[str]:
    """Split cleaned text into words and marks. A run such as `?!?` is one mark."""
    return " ".join(map(spaced, text.split())).split()


def spaced(run: str) -> str:
    """The tokens of a run of text without spaces, with spaces between them."""
    return _spaced_again(run) if len(run) < 20 else _spaced(run)


def _spaced(run: str) -> str:
    return " ".join([_one_mark(token) if token[0] in ".!?" else token for token in _TOKEN.findall(run)])


_spaced_again = functools.lru_cache(1 << 17)(_spaced)  # no token spans a space, and most short runs recur


def _one_mark(run: str) -> str:
    return "?" if "?" in run else "!" if "!" in run else "." if run == "." else "..."


def tokenize(text: str) -> list[str]:
    """Raw text to the lower-cased tokens that models and variables see."""
    return [token.lower() for token in split(clean(text))]


def kind_of(token: str) -> Kind:
    if not token:
        return Kind.PADDING
    if token[0].isalnum():
        return Kind.WORD
    if token in TERMINALS:
        return Kind.TERMINAL
    if token in PLACEHOLDERS:
        return Kind.PLACEHOLDER
    return Kind.EMOJI if _EMOJI.match(token) else Kind.MARK


def detokenize(tokens: Sequence[str]) -> str:
    """Join tokens as a person would write them, except where that would merge two tokens into one."""
    pieces: list[str] = []  # each a run of tokens with no space between them
    run: list[str] = []
    starts_sentence, in_quote, joins_right = True, False, False
    for token in tokens:
        if starts_sentence and token.islower() and token[0].upper().lower() == token[0]:
            token = token[0].upper() + token[1:]
        if kind_of(token) == Kind.WORD:
            starts_sentence = False
        elif token in TERMINALS and token != "...":
            starts_sentence = True
        in_quote ^= token == '"'
        joins = joins_right or token in _JOINS_LEFT or (token == '"' and not in_quote)
        if joins and run and split(clean(pieces[-1] + token)) == [*run, token]:
            pieces[-1] += token
            run.append(token)
        else:
            pieces.append(token)
            run = [token]
        joins_right = token in _JOINS_RIGHT or (token == '"' and in_quote)
    return " ".join(pieces)
