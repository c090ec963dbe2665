"""Who played when, what each player earned, and where the hand-overs were, as one picture."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sb3_explore.diagnosis.history import History
from sb3_explore.diagnosis.pictures import Drawing, short
from sb3_explore.search.shares import PLAYERS

_COLOURS = dict(zip(PLAYERS, ("#1f6fb2", "#d9730d", "#3a9a5c", "#8e5bb5", "#c23b4e"), strict=True))
# The picture's size, the sides of both plots, and the top and bottom of the returns and of the shares beneath them.
_SIZE, _LEFT, _RIGHT, _RETURNS, _SHARES = (920, 640), 120, 880, (70, 430), (460, 560)
_CAPTION = (
    "Above, each player's mean return; the archive's includes its searching. Beneath, its share of the steps. "
    "A black triangle is a hand-over, where the learner took the scout's weights."
)


def timeline(history: History) -> Drawing | None:
    """None if only the learner has played."""
    if history.total("learner_steps") == history.steps:
        return None
    pen, font = ImageDraw.Draw(image := Image.new("RGB", _SIZE, "white")), ImageFont.load_default(24)
    edges = _LEFT + (_RIGHT - _LEFT) * np.append(0, history.sums("steps").cumsum()) / history.steps
    middles, floors = (edges[1:] + edges[:-1]) / 2, np.full(len(edges) - 1, float(_SHARES[1]))
    returns = {player: history.curve(f"{player}_return", f"{player}_episodes") for player in PLAYERS}
    known = np.concatenate([values[np.isfinite(values)] for values in returns.values()])
    low, high = (
        (known.min(), known.max())
        if len(known) and np.ptp(known)
        else (known.sum() / max(1, len(known)) + np.array([-1, 1]))
    )
    colours = {player: colour for player, colour in _COLOURS.items() if history.total(f"{player}_steps")}
    for index, (player, colour) in enumerate(colours.items()):
        pen.text((_LEFT + 160 * index, 14), player, colour, font)
        tops = floors - (_SHARES[1] - _SHARES[0]) * history.curve(f"{player}_steps")
        for place in np.flatnonzero(tops < floors):
            pen.rectangle((edges[place], tops[place], edges[place + 1], floors[place]), colour)
        floors = tops
    for player, colour in reversed(colours.items()):
        heights = _RETURNS[1] - 8 - (_RETURNS[1] - _RETURNS[0] - 16) * (returns[player] - low) / (high - low)
        points = [(x, y) for x, y in zip(middles.tolist(), heights.tolist(), strict=True) if np.isfinite(y)]
        pen.line(points, colour, 3)
        for x, y in points:
            pen.ellipse((x - 4, y - 4, x + 4, y + 4), colour)
    for x in middles[history.sums("handovers") > 0].tolist():
        pen.regular_polygon((x, _RETURNS[0] - 10, 11), 3, 180, "black")
        pen.line([(x, _RETURNS[0]), (x, _SHARES[1])], "black", 1)
    pen.rectangle((_LEFT, _RETURNS[0], _RIGHT, _RETURNS[1]), outline="#999")
    for share in (0, 0.5, 1):
        height = _RETURNS[1] - 8 - share * (_RETURNS[1] - _RETURNS[0] - 16)
        pen.text((_LEFT - 10, height), short(low + share * (high - low)), "#222", font, "rm")
        pen.text(
            (_LEFT + share * (_RIGHT - _LEFT), _SHARES[1] + 10),
            short(share * history.steps),
            "#222",
            font,
            "rt" if share == 1 else "mt",
        )
    pen.text((_LEFT - 10, sum(_SHARES) / 2), "share", "#222", font, "rm")
    pen.text(((_LEFT + _RIGHT) / 2, _SHARES[1] + 44), "steps", "#222", font, "mt")
    return Drawing("Who played when", _CAPTION, np.asarray(image))
