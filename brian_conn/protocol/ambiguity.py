"""Rejects notation that parses, but that papers or other simulators use with another meaning.

No check reinterprets a design. Each error gives an unambiguous spelling of both meanings.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise

from ..errors import InputError, prefix_errors
from .components import Phase
from .durations import TIME_PATTERN
from .notation import Notation, Term, parse_notation

_PARENTHESISED = re.compile(r"\([^()]*\)")
_LETTER_SEQUENCE = re.compile(r"[^\W\d_]+")
# A word in lower case, or one of the short or upper-case words that are common in designs.
_WORD = re.compile(
    r"[A-Za-z](?=[a-z]{0,20}[aeiou])[a-z]{3}|[Øø]$|^(?:[Nn]o|or|of|vs|to|[A-Z]+o)$"
    r"|^(?i:cs.*|ucs|ctx|cxt|cue|red|low|box|air|led|and|tone|light|noise|click(er)?|shock|odou?r"
    r"|lever|water|probe|rest|blank|ext|acq)$"
)
_SHUFFLE_KEYWORD = re.compile(r"(?i)rand(om(i[sz]ed?)?)?|shuffled?|mix(ed)?")
_MULTIPLICATION = re.compile(r"[\s!#]*(\d+)\s*(x(?![a-z])|X(?=\s))\s*(?=#?\s*[^\W\d_]|#?\()")
_SEPARATED_COUNT = re.compile(r"[\s!]*\d+[\s*\N{MULTIPLICATION SIGN}]")
_MISSING_VALUE = re.compile(r"(?i)\s*n/?a\s*")
_QUANTITY = re.compile(r"(?i)(p ?= ?)?(?P<number>\d+[.,]?\d*|[.,]\d+) ?(?P<unit>%|m?s|sec|min|ma)?")
_OUTCOME_NAME = re.compile(
    r"(?i)(food|shock|sucrose|pellets?|water|juice|reward|outcome|licl|air ?puff|ucs)([ _]?\d)?"
    r"|(?-i:O\d)|\+"
)
_OMISSION_NAME = re.compile(
    r"(?i)nothing|none|omission|[Ø∅]|no[ _-]?(us|shock|food|outcome|reward)"
)


class AmbiguousDesignError(InputError):
    """A design with two meanings. `Protocol(literal=True)` selects the parser's."""


def check_design(
    groups: Mapping[str, Mapping[str, Phase]], outcomes: tuple[str, ...], has_outcome: bool
) -> None:
    """Raise `AmbiguousDesignError` for the first phase or stimulus that has two meanings."""
    notations: dict[str, Notation] = {}
    explicit_names: set[str] = set()
    for group, phases in groups.items():
        for name, phase in phases.items():
            if not isinstance(phase.trials, str):
                explicit_names.update(s.name for trial in phase.trials for s in trial.stimuli)
            elif phase.trials not in notations:
                notations[phase.trials] = notation = parse_notation(phase.trials, outcomes)
                with prefix_errors(f"Group {group!r}, phase {name!r}"):
                    _check_phase(phase.trials, notation, outcomes)
    terms_by_cue: dict[str, list[Term]] = defaultdict(list)
    terms = [term for notation in notations.values() for term in notation.terms]
    for term in terms:
        for cue in dict.fromkeys(_list_cues(term)):
            terms_by_cue[cue].append(term)
    outcome_positions = {_get_outcome_position(term, outcomes) for term in terms}
    for cue, cue_terms in terms_by_cue.items():
        if cue not in explicit_names:
            _check_signed_name(cue, cue_terms)
            _check_compound_name(cue, terms_by_cue)
            _check_second_outcome(cue, cue_terms, outcome_positions, outcomes, has_outcome)
    if not has_outcome:
        for name in filter(_OUTCOME_NAME.fullmatch, sorted(explicit_names)):
            raise AmbiguousDesignError(
                f"No trial has the outcome {outcomes[0]!r}, and {name!r} would be a cue. "
                f"Pass us={name!r} if it is the outcome, or literal=True if it is a cue."
            )


def is_marked_nonreinforced(
    groups: Mapping[str, Mapping[str, Phase]], outcomes: tuple[str, ...]
) -> bool:
    """Return whether every trial is written as a probe or with a final '-'."""
    return all(
        isinstance(phase.trials, str)
        and all(
            term.probe or term.label.endswith("-")
            for term in parse_notation(phase.trials, outcomes).terms
        )
        for phases in groups.values()
        for phase in phases.values()
    )


def _make_ambiguity_error(text: str, *interpretations: tuple[str, str]) -> AmbiguousDesignError:
    """Each of `interpretations` is a spelling and its meaning."""
    options = "".join(f"\n    {spelling}  for {meaning}" for spelling, meaning in interpretations)
    return AmbiguousDesignError(f"{text!r} is ambiguous. Write{options}")


def _check_phase(text: str, notation: Notation, outcomes: tuple[str, ...]) -> None:
    if _MISSING_VALUE.fullmatch(text):
        raise _make_ambiguity_error(
            text, ('""', "no trials"), (_parenthesize_letters(text), "cues")
        )
    _check_multiplication(text, notation)
    for term in notation.terms:
        _check_keyword(term, notation)
        _check_words(term.label, outcomes)
        _check_quantities(term)
    _check_words(text, outcomes)  # labels have no spaces, which delimit short words such as "or"
    for previous, term in pairwise(notation.terms):
        _check_sign_pair(previous, term)
    if {"S+", "S-"} <= {term.label for term in notation.terms}:
        raise _make_ambiguity_error(
            "S+/S-", ("(S+)+/(S-)-", "two cues"), ("(S)+/(S)-", "one partially reinforced cue")
        )


def _check_multiplication(text: str, notation: Notation) -> None:
    for term_text in text.split("/"):
        if match := _MULTIPLICATION.match(term_text):
            count, letter, trial = match[1], match[2], term_text[match.end() :].strip()
            raise _make_ambiguity_error(
                term_text.strip(),
                (f"{count}{trial}", f"{count} trials of {trial}"),
                (f"{count}({letter}){trial}", f"a compound with the cue {letter}"),
            )
    others = notation.terms[1:]
    if others and _SEPARATED_COUNT.match(text) and not any(t.has_count or t.probe for t in others):
        first, prefix = notation.terms[0], "!" * notation.shuffled
        if first.count > 1:
            count_for_all = "/".join(f"{first.count}{term.label}" for term in notation.terms)
            count_for_first = "/".join(f"{term.count}{term.label}" for term in notation.terms)
            raise _make_ambiguity_error(
                text,
                (prefix + count_for_all, f"{first.count} trials of each type"),
                (prefix + count_for_first, "a count that applies to the first type only"),
            )


def _check_keyword(term: Term, notation: Notation) -> None:
    """A whole term that is a shuffle keyword, as in rand/20A+/20B-, or a retention interval."""
    if _SHUFFLE_KEYWORD.fullmatch(term.label):
        others = tuple(other for other in notation.terms if other is not term)
        raise _make_ambiguity_error(
            term.label,
            (str(Notation(others, shuffled=True)), "trials that are shuffled within blocks"),
            (_parenthesize_letters(term.label), "a trial with one cue for each letter"),
        )
    if term.has_count and TIME_PATTERN.fullmatch(time := f"{term.count} {term.label}"):
        raise _make_ambiguity_error(
            time,
            (f'Phase("1-", iti="{time}")', "an interval without stimuli"),
            (
                f"{term.count}{_parenthesize_letters(term.label)}",
                "trials with one cue for each letter",
            ),
        )


def _check_words(text: str, outcomes: tuple[str, ...]) -> None:
    for word in _LETTER_SEQUENCE.findall(_PARENTHESISED.sub(" ", text)):
        if word in outcomes or not _WORD.search(word):
            continue
        interpretations = [
            (f"({word})", "one cue"),
            (_parenthesize_letters(word), "one cue for each letter"),
        ]
        if word.casefold() == "cs":
            interpretations.insert(0, ("(CS+)+ and (CS-)-", "a reinforced and a nonreinforced cue"))
        elif word[-1] in "oØø" and (len(word) == 1 or word[:-1].isupper()):
            interpretations[0] = (f"{word[:-1]}-", "no outcome")
        raise _make_ambiguity_error(word, *interpretations)


def _check_quantities(term: Term) -> None:
    """A number beside a cue is probably a probability, an intensity or a duration."""
    cues = list(_list_cues(term))
    quantities = [match for cue in cues if (match := _QUANTITY.fullmatch(cue))]
    if not quantities or len(quantities) == len(cues):
        return
    match = quantities[0]
    name = match[0]
    value = Fraction(match["number"][:20].replace(",", ".")) / (100 if match["unit"] == "%" else 1)
    interpretations = [
        ("Trial([Stimulus(name, start, stop, intensity), ...])", "an intensity or a duration"),
        (term.label.replace(f"({name})", f"(cue {name})"), "a cue with this name"),
    ]
    if 0 < value < 1 and match["unit"] in (None, "%"):
        trial = term.label.replace(f"({name})", "")
        reinforced = trial if trial.endswith("+") else trial.removesuffix("-") + "+"
        total = term.count if (term.count * value).denominator == 1 else value.denominator
        mixture = f"!{total * value}{reinforced}/{total * (1 - value)}{reinforced.rstrip('+')}-"
        interpretations.insert(0, (mixture, "partial reinforcement"))
    raise _make_ambiguity_error(term.label, *interpretations)


def _check_sign_pair(previous: Term, term: Term) -> None:
    """A+/- is the usual abbreviation of partial reinforcement."""
    if term.has_count or previous.label[-1] + term.label not in ("+-", "-+"):
        return
    if cues := previous.label.rstrip("+-"):
        half = previous.count // 2 if previous.count % 2 == 0 else previous.count
        meaning = "one empty trial" if term.label == "-" else "one trial of the outcome alone"
        raise _make_ambiguity_error(
            f"{previous}/{term}",
            (f"!{half}{previous.label}/{half}{cues}{term.label}", "partial reinforcement"),
            (f"{previous}/1{term.label}", meaning),
        )


def _check_signed_name(cue: str, terms: Sequence[Term]) -> None:
    """The + in the name (CS+) delivers no outcome."""
    training_terms = [term for term in terms if not term.probe]
    if "+" in cue and training_terms and not any(_has_sign(term) for term in training_terms):
        label = training_terms[0].label
        raise _make_ambiguity_error(
            label, (f"{label}+", "reinforced trials"), (f"{label}-", "nonreinforced trials")
        )


def _check_compound_name(cue: str, terms_by_cue: Mapping[str, Sequence[Term]]) -> None:
    """(AB) is a configural cue where it accompanies A and B, and otherwise probably AB."""
    parts = list(cue) if cue.isalpha() and cue.isupper() else re.split(r" ?, ?", cue)
    if len(set(parts)) < 2 or not all(part in terms_by_cue for part in parts):
        return
    if not any(set(parts) <= set(_list_cues(term)) for term in terms_by_cue[cue]):
        raise _make_ambiguity_error(
            f"({cue})",
            ("".join(part if len(part) == 1 else f"({part})" for part in parts), "a compound"),
            (f"(cue {cue})", "a separate cue"),
        )


def _check_second_outcome(
    cue: str,
    terms: Sequence[Term],
    outcome_positions: set[str | None],
    outcomes: tuple[str, ...],
    has_outcome: bool,
) -> None:
    """A stimulus that occurs only in the position of the outcome is probably an outcome."""
    has_letter_outcome = any(len(us) == 1 for us in outcomes)
    cue_text = f"({cue})" if len(cue) > 1 or not has_letter_outcome else cue
    final_terms = [t for t in terms if t.label.endswith(cue_text) and len(list(_list_cues(t))) > 1]
    if not final_terms or any(p.us for term in final_terms for p in term.periods):
        return
    if _OUTCOME_NAME.fullmatch(cue) or _OMISSION_NAME.fullmatch(cue):
        is_ambiguous = not any(_has_sign(term) for term in terms)
    else:
        positions = {"serial" if t.periods[-1].cues == (cue,) else "compound" for t in final_terms}
        is_ambiguous = (
            len(final_terms) == len(terms)
            and (len(cue) > 1 or has_letter_outcome)
            and (positions <= outcome_positions or not has_outcome)
        )
    if not is_ambiguous:
        return
    label = final_terms[0].label
    stem = label.removesuffix(cue_text)
    if _OMISSION_NAME.fullmatch(cue):
        outcome = (stem.removesuffix(">") + "-", "a trial without the outcome")
    elif has_outcome:
        outcome = (
            f"{stem}+",
            f"the outcome {outcomes[0]!r}; for another, pass us={[*outcomes, cue]}",
        )
    else:
        outcome = (f"{stem}+, or pass us={cue!r},", "the outcome")
    raise _make_ambiguity_error(label, outcome, (f"{label}-", f"a cue named {cue!r}"))


def _get_outcome_position(term: Term, outcomes: tuple[str, ...]) -> str | None:
    """Return the position in which a stimulus name could be mistaken for the outcome."""
    if len(term.periods) > 1 and term.periods[-1].us and not term.periods[-1].cues:
        return "serial"
    is_named = any(term.label.endswith((f"({us})", us)) for us in outcomes)
    return "compound" if is_named and term.periods[-1].us and term.periods[-1].cues else None


def _has_sign(term: Term) -> bool:
    return term.label.endswith("-") or any(period.us for period in term.periods)


def _list_cues(term: Term) -> Iterator[str]:
    return (cue for period in term.periods for cue in period.cues)


def _parenthesize_letters(text: str) -> str:
    return re.sub(r"[^\W\d_]", r"(\g<0>)", text.strip())
