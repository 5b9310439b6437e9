"""Dialogue acts: their names, and the act of a response with several sentences."""

from pathlib import Path

import numpy as np

from gtmn.pairs import Pairs, unflatten
from gtmn.tagger.classifier import Tagger
from gtmn.text import Kind

SHIPPED_TAGGER = Path(__file__).with_name("switchboard.safetensors")

# The 42 clustered SWBD-DAMSL tags (Jurafsky, Shriberg and Biasca 1997).
ACT_NAMES = {
    "sd": "statement", "b": "backchannel", "sv": "opinion", "%": "uninterpretable", "aa": "agreement",
    "ba": "appreciation", "qy": "yes-no-question", "x": "non-verbal", "ny": "yes-answer", "fc": "closing",
    "qw": "wh-question", "nn": "no-answer", "bk": "acknowledgement", "h": "hedge",
    "qy^d": "declarative-yes-no-question", "bh": "backchannel-question", "^q": "quotation",
    "bf": "reformulation", 'fo_o_fw_"_by_bc': "other", "na": "affirmative-answer", "ad": "directive",
    "^2": "completion", "b^m": "repetition", "qo": "open-question", "qh": "rhetorical-question", "^h": "hold",
    "ar": "rejection", "ng": "negative-answer", "br": "non-understanding", "no": "other-answer",
    "fp": "opening", "qrr": "or-question", "arp_nd": "dispreferred-answer", "t3": "third-party-talk",
    "oo_co_cc": "offer", "aap_am": "maybe", "t1": "self-talk", "bd": "downplayer", "^g": "tag-question",
    "qw^d": "declarative-wh-question", "fa": "apology", "ft": "thanks",
}  # fmt: skip


def is_question(act: str) -> bool:
    return act.endswith("question")


def tag_responses(tagger: Tagger, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """[B] The label number and probability of each response's last question or, with none, longest sentence."""
    kind = pairs.words.kind[pairs.responses]
    filled = pairs.responses > 0
    filled[:, 0] = True  # an empty response is one empty sentence
    # Marks and emoji after a full stop still belong to the sentence before it.
    is_word = (kind == Kind.WORD) & (pairs.words.spoken_hash[pairs.responses] > 0)
    stops = np.cumsum(kind == Kind.TERMINAL, axis=1)
    sentence = np.maximum.accumulate(np.where(is_word, stops, 0), axis=1)
    starts = np.diff(sentence, axis=1, prepend=-1) > 0
    owner = np.nonzero(starts)[0]
    lengths = np.bincount(np.cumsum(starts[filled]) - 1)
    sentences = unflatten(pairs.responses[filled], lengths)
    labels, probabilities = tagger.predict(pairs.words, sentences)

    asks = np.array([is_question(act) and act != "backchannel-question" for act in tagger.labels])[labels]
    words = np.count_nonzero(pairs.words.kind[sentences] == Kind.WORD, axis=1)
    best_last = np.lexsort((np.where(asks, 0, words), asks, owner))
    chosen = best_last[np.cumsum(np.bincount(owner)) - 1]
    return labels[chosen], probabilities[chosen]
