"""Reading the Switchboard Dialog Act corpus, in Christopher Potts's CSV layout."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gtmn.errors import UserError

TERMS = (
    "The act tagger was trained on the Switchboard Dialog Act corpus, labelled by Jurafsky, Shriberg and Biasca "
    "(1997). CC BY-NC-SA 3.0: non-commercial use only."
)

_CLUSTERS = {
    "qr": "qy", "fe": "ba", "fx": "sv", "nn^e": "ng", "ny^e": "na",
    **dict.fromkeys(["oo", "co", "cc"], "oo_co_cc"),
    **dict.fromkeys(["aap", "am"], "aap_am"),
    **dict.fromkeys(["arp", "nd"], "arp_nd"),
    **dict.fromkeys(["fo", "o", "fw", '"', "by", "bc"], 'fo_o_fw_"_by_bc'),
}  # fmt: skip
_MARKUP = re.compile(r"\*\[\[.*|<+[^<>]*>+|\{[A-Z] |[{}\[\]+#/()]|(?<!\S)-+(?=[\s/]|$)")


@dataclass
class Utterance:
    conversation: str
    text: str
    tag: str


def cluster(raw: str) -> str:
    """A raw tag's cluster, by the rules of the SWBD-DAMSL coders' manual."""
    tag = re.split(r"\s*[,;]\s*", raw)[0]
    if tag not in ("qy^d", "qw^d", "b^m", "nn^e", "ny^e"):
        tag = re.sub(r"[()@*]", "", re.sub(r"(?<=.)\^.*", "", tag))
    return _CLUSTERS.get(tag, tag)


def read_switchboard(path: Path) -> list[Utterance]:
    try:
        with zipfile.ZipFile(path) as archive:
            names = sorted(n for n in archive.namelist() if re.search(r"(^|/)sw_\w+\.utt\.csv$", n))
            files = (csv.DictReader(io.StringIO(archive.read(name).decode())) for name in names)
            utterances = [utterance for rows in files for utterance in _conversation(rows)]
    except (OSError, zipfile.BadZipFile, KeyError, UnicodeDecodeError) as error:
        raise UserError(f"cannot read {path} as swda.zip: {error!r}") from None
    if not utterances:
        raise UserError(f"{path} holds no Switchboard transcripts (sw_*.utt.csv)")
    return utterances


def _conversation(rows: Iterable[dict[str, str]]) -> Iterator[Utterance]:
    """`+` continues the same caller's last utterance; `x` (laughter, noise) has no words to learn from."""
    utterances: list[Utterance] = []
    last: dict[str, Utterance] = {}
    for row in rows:
        tag, text = cluster(row["act_tag"]), " ".join(_MARKUP.sub(" ", row["text"]).split())
        if tag == "+":
            if row["caller"] in last:
                last[row["caller"]].text += " " + text
        elif tag != "x":
            last[row["caller"]] = Utterance(row["conversation_no"], text, tag)
            utterances.append(last[row["caller"]])
    yield from (utterance for utterance in utterances if re.search(r"\w", utterance.text))
