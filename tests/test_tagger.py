import zipfile

import pytest

from gtmn.tagger import chat
from gtmn.tagger.acts import SHIPPED_TAGGER
from gtmn.tagger.classifier import Tagger
from gtmn.tagger.switchboard import cluster, read_switchboard


@pytest.mark.parametrize(
    ("response", "act"),
    [
        ("do you have any pets", "yes-no-question"),
        ("where did you grow up", "wh-question"),
        ("i have two dogs", "statement"),
        ("I think they should ban it.", "opinion"),
        ("That's great!", "appreciation"),
        ("I have two dogs. Do you have any? Mine are very old and sleep a lot.", "yes-no-question"),
        ("Wow. I went there with my family last year. :)", "statement"),
    ],
)
def test_the_shipped_tagger_reads_chat(scheme, response, act):
    assert scheme.annotate(["hi"], [response])[0]["act"] == act


def test_the_shipped_tagger_is_small_credited_and_needs_no_final_mark():
    tagger = Tagger.load(SHIPPED_TAGGER)
    assert SHIPPED_TAGGER.stat().st_size < 3_000_000
    assert "Jurafsky" in tagger.terms and "non-commercial" in tagger.terms
    scores = chat.robustness(tagger, "validation")
    assert scores["still_questions"] >= 0.75 and scores["still_statements"] >= 0.95


def test_raw_tags_cluster_as_in_the_coders_manual():
    tags = {
        "sd^e": "sd",
        "qy^d": "qy^d",
        "qr": "qy",
        "fe": "ba",
        "nn^e": "ng",
        "sv,sd": "sv",
        "^2": "^2",
        "b@": "b",
    }
    assert {raw: cluster(raw) for raw in tags} == tags


def test_transcripts_lose_their_markup_and_continuations_are_joined(tmp_path):
    rows = ["sd,A,{F Uh } [ I + I ] went --", "b,B,Right. /", "+,A,-- home <laughter>. /", "x,B,<Noise>."]
    with zipfile.ZipFile(tmp_path / "swda.zip", "w") as archive:
        lines = ["conversation_no,act_tag,caller,text", *(f"1,{row}" for row in rows)]
        archive.writestr("swda/sw00utt/sw_0001_1.utt.csv", "\n".join(lines))
    read = [(utterance.tag, utterance.text) for utterance in read_switchboard(tmp_path / "swda.zip")]
    assert read == [("sd", "Uh I I went home ."), ("b", "Right.")]
