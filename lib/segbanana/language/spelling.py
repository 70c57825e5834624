"""Match mistyped words by edit distance."""

from collections.abc import Iterable

SHORTEST, TWO_EDITS_FROM = 5, 9
"""Letters of the right spelling. Shorter words lie one edit from too many others."""


def edit_distance(first: str, second: str) -> int:
    """Letters added, dropped, changed or swapped with a neighbour (optimal string alignment)."""
    before, above = [0], list(range(len(second) + 1))
    for i, ours in enumerate(first, 1):
        row = [i]
        for j, theirs in enumerate(second, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (ours != theirs)))
            if i > 1 and j > 1 and ours == second[j - 2] and first[i - 2] == theirs:
                row[-1] = min(row[-1], before[j - 2] + 1)
        before, above = above, row
    return above[-1]


def nearest(typed: str, words: Iterable[str]) -> list[str]:
    """The words that `typed` misspells at the least edit distance. People rarely miss the first letter."""
    found = {
        word: count
        for word in words
        if word[0] == typed[0]
        and len(word) >= SHORTEST
        and abs(len(word) - len(typed)) <= 2
        and (count := edit_distance(typed, word)) <= 1 + (min(len(word), len(typed)) >= TWO_EDITS_FROM)
    }
    return [word for word, count in found.items() if count == min(found.values())]
