import copy
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gtmn
from gtmn import UserError
from gtmn.evaluation import evaluate, left_open, with_sampled_goals
from gtmn.request import Request
from gtmn.responder import Responder
from tests.chats import chats, prepared, write_lines
from tests.models import PAPER_NETWORK, configured, trained

MESSAGE = "Have you been to Xanadu?"
MESSAGES = [record["message"] for record in chats(24, seed=9)] + ["Hi", "so " * 60]


def only(result):
    (response,) = result["responses"]
    return response


def texts(result):
    return [response["text"] for response in result["responses"]]


def test_a_result_reads_as_text_and_reports_what_was_measured_on_it(responder):
    result = responder.respond(MESSAGE, {"length": 4, "act": "sd", "copy_ratio": 0.25}, seed=0)
    response = only(result)
    assert result["message"] == MESSAGE
    assert (response["text"], response["tokens"]) == ("I love Xanadu.", ["i", "love", "xanadu", "."])
    assert response["requested"]["act"] == "statement" and response["unmet"] == [] and response["score"] < 0
    assert response["realized"] == responder.scheme.annotate([MESSAGE], [response["text"]])[0]


@pytest.mark.parametrize("options", [{}, {"temperature": 1.5}, {"top_p": 0.5}])
def test_every_length_is_met(responder, options):
    results = responder.respond_batch([MESSAGE] * 24, [{"length": n} for n in range(1, 25)], seed=0, **options)
    assert [len(only(result)["tokens"]) for result in results] == list(range(1, 25))


@pytest.mark.parametrize(
    "controls", [{"act": "wh-question"}, {"act": "appreciation"}, {"multiple_utterances": True}, {"copy_ratio": 0}]
)
def test_an_order_is_met_on_any_message(responder, controls):
    for result in responder.respond_batch(MESSAGES, controls, seed=1):
        assert only(result)["realized"].items() >= controls.items()


def test_an_order_that_was_missed_says_so(responder):
    response = only(responder.respond(MESSAGE, {"act": "apology", "length": 1}, seed=0))
    assert "act" in response["unmet"] and response["realized"]["act"] != "apology"


@pytest.mark.parametrize(
    ("message", "controls", "reason"),
    [
        (MESSAGE, {"length": 3, "multiple_utterances": True}, "at least 7 tokens; valid values here: false"),
        ("Do you?", {"copy_ratio": 0.2}, "nothing to copy"),
        (MESSAGE, {"copy_ratio": 0.5, "length": 10}, "the only words to copy are xanadu"),
        (MESSAGE, {"act": "shout"}, "valid values: .*wh-question"),
        (MESSAGE, {"length": 0}, "valid values: 1 to 25"),
        (MESSAGE, {"length": True}, "valid values: 1 to 25"),
        (MESSAGE, {"specificity": "nan"}, "valid values: 0 to 1, low, medium, high"),
        (MESSAGE, {"mood": "glad"}, "this model has: length, act"),
        (" ", {}, "empty"),
        ("a " * 501, {}, "the limit is 500"),
    ],
)
def test_an_impossible_order_is_refused_with_the_reason(responder, message, controls, reason):
    with pytest.raises(UserError, match=reason):
        responder.respond(message, controls)


@pytest.mark.parametrize("options", [{}, {"n_best": True}, {"top_k": 20}])
def test_five_responses_differ(responder, options):
    for result in responder.respond_batch(MESSAGES[:8], n=5, seed=0, **options):
        assert len(set(texts(result))) == 5


@pytest.mark.parametrize("options", [{}, {"steer": False}, {"temperature": 1.0}, {"n": 3}])
def test_a_result_does_not_depend_on_its_batch_mates(responder, options):
    together = responder.respond_batch(MESSAGES, seed=4, **options)
    assert list(map(texts, together)) == [texts(responder.respond(m, seed=4, **options)) for m in MESSAGES]


def test_the_best_response_does_not_depend_on_n_best(responder):
    one, five = (responder.respond_batch(MESSAGES, n=n, seed=2, n_best=True) for n in (1, 5))
    assert [texts(result)[0] for result in five] == [only(result)["text"] for result in one]


def test_blocked_words_are_never_said_or_copied(responder):
    assert "love" in only(responder.respond(MESSAGE, {"length": 4, "copy_ratio": 0.25}, seed=0))["tokens"]
    result = responder.respond(MESSAGE, {"length": 4}, n=10, seed=0, blocked=["Love", "XANADU"])
    assert not {"love", "xanadu"} & {token for response in result["responses"] for token in response["tokens"]}


def test_a_refused_request_harms_no_other(responder):
    requests = [Request(message=MESSAGE, controls={"length": length}, seed=0) for length in (4, 0, 6)]
    first, refused, last = responder.answer(requests)
    assert isinstance(refused, UserError)
    assert [len(only(result)["tokens"]) for result in (first, last)] == [4, 6]


@settings(max_examples=40)
@given(st.text(max_size=40) | st.sampled_from(["<unk> <unk>", "mail jo@example.org or @jo", "?!", "😀"]))
def test_any_message_gets_clean_text(responder, message):
    (result,) = responder.respond_batch([message], n=2, seed=0)
    assert "error" not in result
    for response in result["responses"]:
        assert response["text"] and not {"<unk>", "<email>", "<user>"} & set(response["tokens"])


def test_the_explanation_has_a_distance_for_each_cell_and_token(responder):
    response = only(responder.respond(MESSAGE, {"length": 6}, seed=0, explain=True))
    assert list(response["distances"]) == responder.scheme.names
    assert {len(distances) for distances in response["distances"].values()} == {6}


def test_the_joint_predictor_draws_orders_that_fit_what_was_fixed(model, splits):
    order = left_open(splits["train"].batch(np.arange(500)).order)
    length, _, utterances, *_ = model.scheme.variables
    free = with_sampled_goals(model, order)
    assert not free.impossible().any() and len(np.unique(free.goal(length))) > 5
    fixed = with_sampled_goals(model, order.with_goal(utterances, 1))
    assert not fixed.impossible().any()
    assert fixed.goal(length).mean() > free.goal(length).mean() + 3


def test_drawn_lengths_follow_the_corpus_though_its_long_responses_have_the_rare_words(tmp_path):
    records = [
        record | {"response": f"I think that the best of all is word{row}." if row % 2 else "I love it."}
        for row, record in enumerate(chats(1000))
    ]
    config = configured()
    scheme, splits = prepared(write_lines(tmp_path / "chats.jsonl", records), config)
    order = splits["train"].batch(np.arange(500)).order
    drawn = with_sampled_goals(trained(config, scheme, splits), left_open(order))
    length = scheme.variables[0]
    assert drawn.goal(length).mean() == pytest.approx(order.goal(length).mean(), abs=1)


def test_the_joint_predictor_never_volunteers_nonsense_however_likely_it_is(model, splits):
    predictor = copy.deepcopy(model.predictor)
    predictor.heads.bias.data[predictor.row_names["heads"].index("act=uninterpretable")] = 50
    order = with_sampled_goals(
        replace(model, predictor=predictor), left_open(splits["test"].batch(np.arange(50)).order)
    )
    act = model.scheme.variables[1]
    assert "uninterpretable" not in set(map(act.value, order.goal(act)))


def test_the_default_model_obeys_by_itself_and_the_paper_one_trains_too(model, scheme, splits):
    unsteered = evaluate(model, splits["test"], 100)[1][1].answers
    assert np.mean(unsteered.accuracy["length"]) > 0.9 and unsteered.happened["copy_ratio"] > 0.9
    paper = trained(configured(network=PAPER_NETWORK, predictor={"kind": "independent"}), scheme, splits)
    assert evaluate(paper, splits["test"], 20)[0]["perplexity"] < 3
    assert only(Responder(paper).respond(MESSAGE, {"length": 5}, seed=0))["realized"]["length"] == 5


def test_a_model_folder_holds_no_code_and_answers_as_before_saving(model, model_folder):
    assert {file.suffix for file in model_folder.iterdir()} == {".json", ".safetensors"}
    assert gtmn.load(model_folder).respond(MESSAGE, n=3, seed=0) == Responder(model).respond(MESSAGE, n=3, seed=0)


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("generator.safetensors", lambda data: data[:-100], "damaged"),
        ("lexicon.json", lambda data: b"[]", "damaged"),
        ("model.json", lambda data: json.dumps(json.loads(data) | {"format": 99}).encode(), "upgrade gtmn"),
        ("variables.json", lambda data: data.replace(b'"tagger-act', b'"../tagger-act'), "outside its folder"),
        ("variables.json", lambda data: data.replace(b'"length"', b'"os"'), "install the package"),
    ],
)
def test_a_damaged_model_is_refused(model_folder, tmp_path, name, change, reason):
    shutil.copytree(model_folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes(change((tmp_path / name).read_bytes()))
    with pytest.raises(UserError, match=reason):
        gtmn.load(tmp_path)


def test_a_stored_model_of_format_1_answers_as_it_did():
    """Never regenerate this folder: it stands for the models that users keep."""
    stored = gtmn.load(Path(__file__).parent / "stored/model-format-1")
    order = {
        "length": 4,
        "multiple_utterances": False,
        "copy_ratio": 0.25,
        "specificity": 1.0,
        "mood": "glad",
        "votes": 14.0,
    }
    (response,) = stored.respond("Have you been to Xanadu?", order)["responses"]
    assert (response["text"], response["score"]) == ("I love Xanadu.", pytest.approx(-0.007, abs=1e-3))
