"""The notation of design tables, such as ``!10AB+/10(tone)>B-/#A``."""

import re
from dataclasses import dataclass
from functools import lru_cache

from .. import limits, validation
from ..errors import InputError

_DASHES = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212\ufe63\uff0d", "-")
)
_TOKEN = re.compile(r"[0-9]+|\([^()]*\)|\S")
_US_LIKE_NAME = re.compile(r"us([\W\d_].*)?", re.IGNORECASE)
_SYMBOL_ALIASES = {
    "\N{RIGHTWARDS ARROW}": ">",
    "\N{SUPERSCRIPT PLUS SIGN}": "+",
    "\N{SUPERSCRIPT MINUS}": "-",
    "\N{MULTIPLICATION SIGN}": "*",
}
# The conventional cue names that contain a sign: CS+, CS-, CS1+, CS+E, S+.
_SIGNED_NAME = re.compile(r"(?i)(cs\w*|s\d*)[+-]\w*")
_HINTS = {
    **dict.fromkeys(",;", "; separate trials with '/'"),
    **dict.fromkeys("\N{PLUS-MINUS SIGN}%", "; write partial reinforcement as in !5A+/5A-"),
    "=": "; set parameters with Phase(trials, params={...})",
    "?": "; write a probe as #A",
}
_MAX_COUNT_DIGITS = 15
_ERROR_CONTEXT_LENGTH = 40


@dataclass(frozen=True)
class Period:
    """Simultaneous cues, and the intensity and the names of the accompanying outcomes."""

    cues: tuple[str, ...]
    us: int
    outcomes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Term:
    """One trial template. `label` is the text as written, without its count and spaces."""

    count: int
    periods: tuple[Period, ...]
    probe: bool
    label: str
    has_count: bool

    def __str__(self) -> str:
        return f"{self.count}{self.label}" if self.has_count else self.label


@dataclass(frozen=True)
class Notation:
    terms: tuple[Term, ...]
    shuffled: bool

    def __str__(self) -> str:
        return "!" * self.shuffled + "/".join(map(str, self.terms))


def parse_stimulus_name(value: object, parameter_name: str) -> str:
    """Normalize a name from outside the notation as the parser does: "(tone)" is "tone"."""
    name = validation.validate_label(value, parameter_name).translate(_DASHES).strip()
    if re.fullmatch(r"\([^()]*\)", name):
        name = validation.validate_label(name[1:-1], parameter_name)
    return " ".join(name.split())


def check_cue_name(name: str, outcomes: tuple[str, ...]) -> None:
    """Reject a cue name that probably denotes an outcome."""
    if name.casefold() in map(str.casefold, outcomes) or _US_LIKE_NAME.fullmatch(name):
        subject = "only outcome is" if len(outcomes) == 1 else "outcomes are"
        raise InputError(
            f"{name!r} would be read as a cue; the {subject} {', '.join(map(repr, outcomes))}. "
            "List every outcome in us="
        )


@lru_cache(maxsize=64)  # a sweep resolves the same phases at every point
def parse_notation(text: str, us: str | tuple[str, ...] = "US") -> Notation:
    """`us` names the outcomes, of which ``+`` is the first."""
    return _Parser(text, (us,) if isinstance(us, str) else us).parse_phase()


class _Parser:
    def __init__(self, text: str, outcomes: tuple[str, ...]) -> None:
        self._text, self._outcomes = text, outcomes
        self._tokens = [
            (_SYMBOL_ALIASES.get(match[0], match[0]), match.start())
            for match in _TOKEN.finditer(text.translate(_DASHES))
        ]
        self._shuffled = any(token == "!" for token, _ in self._tokens)
        self._tokens = [*(t for t in self._tokens if t[0] != "!"), ("", len(text))]
        self._token_index = 0
        self._probe = False
        self._label = ""

    def parse_phase(self) -> Notation:
        if len(self._tokens) == 1 and not self._shuffled:
            return Notation((), shuffled=False)
        terms = [self._parse_term()]
        while self._peek_token() == "/":
            self._token_index += 1
            terms.append(self._parse_term())
        if self._peek_token():
            raise self._make_unexpected_token_error()
        limits.require_at_most(limits.MAX_TRIALS_PER_GROUP, sum(t.count for t in terms), "trials")
        return Notation(tuple(terms), self._shuffled)

    def _parse_term(self) -> Term:
        self._probe, self._label, count = False, "", 1
        if has_count := _is_count(self._peek_token()):
            if len(self._peek_token()) > _MAX_COUNT_DIGITS:
                raise self._make_error(
                    f"Too many trials; the limit is {limits.MAX_TRIALS_PER_GROUP:,}"
                )
            count = int(self._peek_token())
            if count == 0:
                raise self._make_error("A count must be at least 1")
            self._token_index += 1
            if self._peek_token() == "*":
                self._token_index += 1
        periods = [self._parse_period()]
        while self._peek_token() == ">":
            self._consume_token()
            periods.append(self._parse_period())
        label = "#" * self._probe + self._label
        return Term(count, tuple(periods), self._probe, label, has_count)

    def _parse_period(self) -> Period:
        names: dict[str, None] = {}
        start = len(self._label)
        while self._peek_token().isalpha() or (
            len(self._peek_token()) > 1 and self._peek_token()[0] == "("
        ):
            name = self._parse_name()
            if name in names:
                raise self._make_error(
                    f"{name!r} occurs twice in one period; a name of several letters needs "
                    "parentheses, as in (bell)"
                )
            names[name] = None
            self._consume_token(name if self._peek_token().isalpha() else f"({name})")
        outcomes = tuple(name for name in self._outcomes if name in names)
        us = int(bool(outcomes))
        if not us and self._peek_token() == "-":
            self._consume_token()
        elif not us:
            while self._peek_token() == "+":
                us += 1
                self._consume_token()
        if len(self._label) == start:
            raise self._make_unexpected_token_error()
        cues = tuple(name for name in names if name not in outcomes)
        return Period(cues, us, outcomes or self._outcomes[: bool(us)])

    def _parse_name(self) -> str:
        token = self._peek_token()
        if token.isalpha():
            if token not in self._outcomes and self._peek_text().startswith(
                ("US", "us", *self._outcomes)
            ):
                raise self._make_error(
                    f"Each letter would be a cue; the outcome is + or {self._format_outcomes()}"
                )
            return token
        name = " ".join(token[1:-1].split())
        has_operator = re.search(r"[/>+#!]|-$", name) and not _SIGNED_NAME.fullmatch(name)
        if not name or not name.isprintable() or has_operator:
            raise self._make_error(
                "Parentheses hold one name, such as (tone) or (CS+), but no trial"
            )
        if name not in self._outcomes:
            try:
                check_cue_name(name, self._outcomes)
            except InputError as error:
                raise self._make_error(str(error)) from None
        return name

    def _format_outcomes(self) -> str:
        return " or ".join(f"({name})" for name in self._outcomes)

    def _peek_text(self) -> str:
        """Join enough of the next tokens to spell the outcome, ignoring a '#' among them."""
        tokens = self._tokens[
            self._token_index : self._token_index + max(map(len, self._outcomes)) + 2
        ]
        return "".join(token for token, _ in tokens if token != "#")

    def _peek_token(self) -> str:
        """Return the next token, after consuming a '#', which may be anywhere in a trial."""
        while self._tokens[self._token_index][0] == "#":
            if self._probe:
                raise self._make_error("A trial takes one '#'; separate trials with '/'")
            self._probe = True
            self._token_index += 1
        return self._tokens[self._token_index][0]

    def _consume_token(self, label_text: str | None = None) -> None:
        self._label += label_text or self._peek_token()
        self._token_index += 1

    def _make_unexpected_token_error(self) -> InputError:
        token = self._peek_token()
        if token in ("", "/", ">"):
            return self._make_error("Expected a cue, '+' or '-'")
        if token in "()":
            return self._make_error("Unmatched parenthesis")
        if _is_count(token):
            return self._make_error(
                "A count starts a trial: separate trials with '/', and put a longer name in "
                "parentheses, as in (A1)"
            )
        if token in "+-":
            return self._make_error(
                f"A period has one of -, +, ++, ... and {self._format_outcomes()}"
            )
        if token.isalpha() or token[0] == "(":
            return self._make_error(
                "A sign ends its period: continue with '/' (a trial) or '>' (a period)"
            )
        return self._make_error(f"Unexpected {token!r}" + _HINTS.get(token, ""))

    def _make_error(self, message: str) -> InputError:
        offset = self._tokens[self._token_index][1]
        start = max(0, offset - _ERROR_CONTEXT_LENGTH)
        excerpt = self._text[start : offset + _ERROR_CONTEXT_LENGTH]
        excerpt = "".join(character if character.isprintable() else " " for character in excerpt)
        return InputError(f"{message}.\n    {excerpt}\n    {' ' * (offset - start)}^")


def _is_count(token: str) -> bool:
    return token.isascii() and token.isdigit()
