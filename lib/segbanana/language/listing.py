"""Tell a list of new names, for an engine that needs no example of them, from free text."""

from segbanana.language.naming import Namer
from segbanana.language.offer import Offer
from segbanana.language.phrases import Phrase
from segbanana.language.skills import Bank
from segbanana.language.task import UnclearTarget
from segbanana.language.tokens import NOUNS, TERMS

MOST_WORDS = 6


def is_new_name(text: str, offer: Offer, bank: Bank) -> bool:
    """Whether it has no grammar and no typo, and is not another name for a label on offer."""
    phrase = Phrase(tokens := offer.lexicon.read(text))
    for token in tokens:
        typed = text[token.start : token.end].casefold()
        if token.mended or not (token.kind in (*TERMS, "unknown", "describes") or typed == "of"):
            return False
        if token.kind == "side" and typed != token.value and "_" not in text:  # "rt kidney", but not "Kidney_R"
            return False
    if len(tokens) > MOST_WORDS or not phrase.of(*NOUNS, "part", "unknown"):
        return False
    try:
        Namer(text, offer, bank, None).name(phrase)
    except UnclearTarget as question:
        return question.reason in ("unknown", "part", "absent")
    return False
