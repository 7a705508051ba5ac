"""Reading the terms of a model, in the notation of Wilkinson and Rogers. Nothing in them is ever run.

sum         = ["-"] crossing {("+" | "-") crossing}
crossing    = interaction {"*" interaction}
interaction = power {":" power}
power       = atom | "(" sum ")" ["^" number]
atom        = "0" | "1" | name | function "(" name ["," argument] ")" | "I(" name "^" number ")"
"""

import re
from itertools import product
from typing import NamedTuple, NoReturn, TypeAlias

from nearline.estimators.linear.regression.terms import FUNCTIONS
from nearline.linear.design.powers import MOST_DEGREE
from nearline.runtime.errors import ArgumentError, LimitError, option_name
from nearline.runtime.text import quoted

_TOKEN = re.compile(
    r"""`(?P<name>[^`]+)` | "(?P<text>[^"]*)" | '(?P<other_text>[^']*)' | (?P<sign>\*\*|[-+*:(),^=~/|])
    | (?P<word>[^-+*:(),^=~/|`"'\s]+(?:\ +[^-+*:(),^=~/|`"'\s]+)*) | (?P<stray>\S)""",
    re.VERBOSE,
)
_AS_CATEGORY = ("C", "factor", "relevel")
_REFERENCE_WORDS = ("ref", "reference", "base")
_TREATMENT = ("Treatment", "contr.treatment")
_MOST_CHARACTERS = 100_000
_MOST_TERMS = 2000
_MOST_FACTORS = 8  # in a term
_DEEPEST = 20  # brackets
_BACKTICKS = "a name with signs in it goes between backticks"


class Variable(NamedTuple):
    """A factor of a term: a column, or some powers of it, or a function of it."""

    column: str
    function: str = ""
    powers: tuple[int, ...] = (1,)

    @property
    def name(self) -> str:
        """How a table of tests calls it."""
        if len(self.powers) > 1:
            return f"poly({self.column}, {len(self.powers)})"
        if self.function:
            return f"{self.function}({self.column})"
        return self.column if self.powers == (1,) else f"{self.column}^{self.powers[0]}"


Term: TypeAlias = tuple[
    Variable, ...
]  # in the order in which the text first names them; none for the intercept


class Formula(NamedTuple):
    """The terms of a model, each once, and those with fewer factors first."""

    terms: list[Term]
    has_intercept: bool
    categories: dict[str, str | None]  # the columns that it declares categorical, with any reference level
    target: str | None  # what stands before a "~"
    bare: set[str]  # the columns that it also, or only, names outside any function

    def columns(self) -> list[str]:
        """The columns that its terms use."""
        return list(dict.fromkeys(variable.column for term in self.terms for variable in term))


def parsed(text: str) -> Formula:
    """The formula of a text. An error says where it is malformed."""
    if not isinstance(text, str):
        raise ArgumentError(f'{option_name("terms")} must be a text such as "a * b + log(c)"; got {text!r}')
    if len(text) > _MOST_CHARACTERS:
        raise LimitError(f"{option_name('terms')} may have at most {_MOST_CHARACTERS:,} characters")
    return _Parser(text).formula()


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


class _Parser:
    """A recursive descent through the grammar. Each rule returns a list of terms."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = [_Token("end", "", len(text))]  # the next is the last
        for match in reversed(list(_TOKEN.finditer(text))):
            kind = str(match.lastgroup)
            self._tokens.append(_Token(kind.removeprefix("other_"), match[kind], match.start()))
        self._bare: set[str] = set()
        self._places: dict[Variable, int] = {}
        self._categories: dict[str, str | None] = {}
        self._has_intercept = True

    def formula(self) -> Formula:
        target = None
        if self._is_ahead("~"):
            target = self._name()
        self._takes("~")
        terms = sorted(self._sum(depth=0), key=len)
        if self._tokens[-1][:2] == ("sign", "~"):
            self._refuse(
                'only the name of the target may stand before "~"; put a function of it into the table'
            )
        if self._tokens[-1][:2] == ("sign", "/"):
            self._refuse(
                f"for b nested in a write a + a:b; a ratio needs a column of its own, and {_BACKTICKS}"
            )
        if self._tokens[-1].kind != "end":
            self._refuse(f"expected +, -, * or :, and {_BACKTICKS}")
        if not terms:
            raise ArgumentError(
                f"{option_name('terms')} {quoted(self._text)} leaves no column to predict from"
            )
        return Formula(terms, self._has_intercept, self._categories, target, self._bare)

    def _sum(self, depth: int) -> list[Term]:
        if depth > _DEEPEST:
            self._refuse("the brackets are nested too deeply")
        terms: dict[Term, None] = {}
        sign = self._takes("-") or "+"
        while sign:
            token = self._tokens[-1]
            if depth == 0 and token.kind == "word" and token.text in ("0", "1"):
                self._has_intercept = (self._tokens.pop().text == "1") == (sign == "+")
            elif sign == "+":
                terms |= dict.fromkeys(self._crossing(depth))
                _check_size(len(terms))
            else:
                self._remove(terms, self._crossing(depth), token)
            sign = self._takes("+", "-")
        return list(terms)

    def _remove(self, terms: dict[Term, None], unwanted: list[Term], token: _Token) -> None:
        if not any(term in terms for term in unwanted):
            self._refuse(f'"-" takes out an earlier term, and this is none; {_BACKTICKS}', token)
        for term in unwanted:
            terms.pop(term, None)

    def _crossing(self, depth: int) -> list[Term]:
        terms = self._interaction(depth)
        while self._takes("*"):
            terms = self._crossed(terms, self._interaction(depth))
        return terms

    def _interaction(self, depth: int) -> list[Term]:
        terms = self._power(depth)
        while self._takes(":"):
            terms = self._products(terms, self._power(depth))
        return terms

    def _power(self, depth: int) -> list[Term]:
        single: list[Term] = self._bracketed(depth) if self._takes("(") else [(self._variable(),)]
        terms = single
        token = self._tokens[-1]
        if self._takes("^", "**"):
            if len(single) == 1:
                self._refuse("for a curve write poly(x, 2), or for the square alone I(x^2)", token)
            for _ in range(min(self._whole_number(), len(single)) - 1):
                terms = self._crossed(terms, single)
        return terms

    def _bracketed(self, depth: int) -> list[Term]:
        terms = self._sum(depth + 1)
        self._expect(")")
        return terms

    def _crossed(self, left: list[Term], right: list[Term]) -> list[Term]:
        return list(dict.fromkeys([*left, *right, *self._products(left, right)]))

    def _products(self, left: list[Term], right: list[Term]) -> list[Term]:
        terms: dict[Term, None] = {}
        for one, other in product(left, right):
            term = tuple(sorted({*one, *other}, key=self._places.__getitem__))
            if len(term) > _MOST_FACTORS:
                raise LimitError(f"a term may have at most {_MOST_FACTORS} factors")
            terms[term] = None
            _check_size(len(terms))
        return list(terms)

    def _variable(self) -> Variable:
        is_call = self._tokens[-1].kind == "word" and self._is_ahead("(")
        variable = self._call() if is_call else Variable(self._name())
        if not is_call:
            self._bare.add(variable.column)
        self._places.setdefault(variable, len(self._places))
        return variable

    def _call(self) -> Variable:
        token = self._tokens.pop()
        function = token.text
        known = [*FUNCTIONS, "poly", "I", *_AS_CATEGORY]
        if function not in known:
            self._refuse(f"the functions are {', '.join(known)}, and {_BACKTICKS}", token)
        self._expect("(")
        variable = Variable(self._name())
        if function == "poly":
            self._expect(",")
            self._skip_keyword("degree")
            variable = variable._replace(powers=tuple(range(1, self._whole_number() + 1)))
        elif function == "I":
            self._expect("^", "**")
            variable = variable._replace(powers=(self._whole_number(),))
        elif function in _AS_CATEGORY:
            self._declare(variable.column, self._level() if self._takes(",") else None, token)
        else:
            variable = variable._replace(function=function)
            if self._tokens[-1].kind == "sign" and self._tokens[-1].text in "+-*/":
                self._refuse(
                    f'expected ")", as a function takes one column; log(x + 1) is log1p(x), and {_BACKTICKS}'
                )
        self._expect(")")
        return variable

    def _declare(self, column: str, reference: str | None, token: _Token) -> None:
        earlier = self._categories.get(column)
        if None not in (earlier, reference) and earlier != reference:
            self._refuse(f"{quoted(column)} has the reference {quoted(earlier)} already", token)
        self._categories[column] = earlier if reference is None else reference

    def _level(self) -> str:
        """A reference level, as R, patsy or formulaic would write it."""
        is_wrapped = self._tokens[-1].text in _TREATMENT and self._is_ahead("(")
        if is_wrapped:
            del self._tokens[-2:]
        self._skip_keyword(*_REFERENCE_WORDS)
        sign = self._takes("-")
        if self._tokens[-1].kind not in ("text", "word", "name"):
            self._refuse("expected the reference level")
        level = sign + self._tokens.pop().text
        if is_wrapped:
            self._expect(")")
        return level

    def _name(self) -> str:
        token = self._tokens[-1]
        if token.kind not in ("name", "word"):
            self._refuse(
                "expected the name of a column" + (f", and {_BACKTICKS}" if token.kind == "text" else "")
            )
        if token.kind == "word" and token.text.isdecimal():
            self._refuse("expected the name of a column, and one that is a number goes between backticks")
        return self._tokens.pop().text

    def _whole_number(self) -> int:
        text = self._tokens[-1].text
        if text not in map(str, range(1, MOST_DEGREE + 1)):
            self._refuse(f"expected a whole number from 1 to {MOST_DEGREE}")
        return int(self._tokens.pop().text)

    def _skip_keyword(self, *words: str) -> None:
        if self._tokens[-1].text in words and self._is_ahead("="):
            del self._tokens[-2:]

    def _is_ahead(self, sign: str) -> bool:
        """Whether the token after the next is this sign."""
        return len(self._tokens) > 1 and self._tokens[-2][:2] == ("sign", sign)

    def _takes(self, *signs: str) -> str:
        """Pass the next token and return it, if it is one of these signs."""
        token = self._tokens[-1]
        return self._tokens.pop().text if token.kind == "sign" and token.text in signs else ""

    def _expect(self, *signs: str) -> None:
        if not self._takes(*signs):
            self._refuse(f"expected {quoted(signs[0])}")

    def _refuse(self, complaint: str, token: _Token | None = None) -> NoReturn:
        token = token or self._tokens[-1]
        place = "at its end" if token.kind == "end" else f"at {quoted(self._text[token.start :])}"
        raise ArgumentError(f"{option_name('terms')} {quoted(self._text)} is malformed {place}: {complaint}")


def _check_size(count: int) -> None:
    if count > _MOST_TERMS:
        raise LimitError(f"{option_name('terms')} may give at most {_MOST_TERMS:,} terms")
