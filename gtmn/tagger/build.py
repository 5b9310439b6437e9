"""`gtmn tagger`: from a labelled corpus to a tagger file and its held-out scores."""

from collections.abc import Callable
from pathlib import Path

from gtmn.tagger import chat, switchboard
from gtmn.tagger.acts import ACT_NAMES
from gtmn.tagger.classifier import Tagger
from gtmn.tagger.training import accuracy, file_examples, switchboard_examples, train_tagger


def build_tagger(path: Path, out: Path, text: str, label: str, say: Callable[[str], None]) -> dict[str, float]:
    if path.suffix.lower() == ".zip":
        examples = switchboard_examples(path)
        teacher = train_tagger(examples, "", 2, say)
        say("adapting to chat")
        terms = f"{switchboard.TERMS} {chat.TERMS}"
        tagger = train_tagger(examples, terms, 3, say, chat.model_labelled_chat(teacher))
    else:
        examples = file_examples(path, text, label)
        tagger = train_tagger(examples, "", 6, say)
    out.parent.mkdir(parents=True, exist_ok=True)
    tagger.save(out)
    saved = Tagger.load(out)  # scored as stored, in int8
    scores = {f"{split}_accuracy": accuracy(saved, examples[split]) for split in ("validation", "test")}
    if set(saved.labels) <= set(ACT_NAMES.values()) and "statement" in saved.labels:
        scores |= {f"chat_{name}": value for name, value in chat.robustness(saved, "test").items()}
    return scores
