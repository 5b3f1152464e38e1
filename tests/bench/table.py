"""Prints figures beside their targets, a row as soon as it is known."""

TITLE_WIDTH = 50
COLUMN_WIDTH = 10


def cell(figure):
    if figure is None or isinstance(figure, str):
        return figure or ""
    if isinstance(figure, int):
        return f"{figure:,}"
    return f"{figure:,.{3 if abs(figure) < 1 else 2 if abs(figure) < 100 else 0}f}"


def target_cell(figure, target):
    if target is None:
        return ""
    return f"{target:g} {'met' if figure <= target else 'MISSED'}"


class Table:
    """Each row has a figure for each of @columns, and then the one that its targets are for."""

    def __init__(self, title, *columns, judged="ratio"):
        self.columns = len(columns)
        print()
        self._print(title, [*columns, judged], "must", "aim")

    def _print(self, title, figures, must, aim):
        cells = "".join(f"{cell(figure):>{COLUMN_WIDTH}}" for figure in figures)
        print(f"{title:<{TITLE_WIDTH}}{cells}  {must:<12} {aim}".rstrip(), flush=True)

    def row(self, title, *figures, judged=None, must=None, aim=None):
        blanks = [None] * (self.columns - len(figures))
        self._print(f"  {title}", [*figures, *blanks, judged],
                    target_cell(judged, must), target_cell(judged, aim))

    def skip(self, title, reason):
        self.note(f"{title:<{TITLE_WIDTH - 2}}skipped: {reason}")

    def note(self, text):
        print(f"  {text}", flush=True)
