"""The model that needs no choices: candidates, and one rule for their weights.

| Module      | Its job                                                                  |
|-------------|--------------------------------------------------------------------------|
| `entry`     | `gramian.fit`: reads the user's arguments, and asks for the candidates   |
| `candidate` | What a candidate is                                                      |
| `tables`    | The candidates for a table, on the coordinates that `columns` makes      |
| `dates`     | The candidates for a series, with the cycles that `seasons` finds        |
| `targets`   | Several targets, each alone or by their principal components             |
| `contest`   | Fits the candidates, weighs them, and averages those that earn a weight  |
| `size`      | Which solver searches and which predicts, where the data are many        |
"""

from .entry import fit

__all__ = ["fit"]
