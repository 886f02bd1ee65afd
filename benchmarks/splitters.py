"""Gratings that divide a beam among 2 to 11 equal orders, against the best efficiencies that are known.

Run `python benchmarks/splitters.py`. Each is built as a GDS file of 8 bits and judged as a thin mask. Settings such as
`check.thick=true` or `check.draws=20` may follow.
"""

import sys
import tempfile
from pathlib import Path

import d2fab
from d2fab.design.file import parse_overrides

DESIGN = Path(__file__).parent.parent / "designs" / "fan_out.toml"
# In percent. An even number of spots lies on the odd orders.
BEST_KNOWN = {2: 81.06, 3: 92.56, 4: 91.90, 5: 92.12, 7: 96.84, 9: 99.28, 11: 97.71}
PIXELS = 800
SPACING = "6.4583 mrad"  # the orders of a cell of 160 pixels, or every other one of 320


def main() -> None:
    print("spots  best known  efficiency  uniformity  5th percentile of each")
    for count in range(2, 12):
        is_even = count % 2 == 0
        settings = {
            "layers.pixels": 960 if is_even else PIXELS,
            "layers.cell": [1, 320 if is_even else 160],
            "layers.bits": 8,
            "light.waist": "300 um",
            "target.spots": {"count": [1, count], "spacing": SPACING},
            "target.spot_size": SPACING,
            "train.steps": 20,
            "train.errors": False,
            "train.learning_rate": 0.005,
            "check.thick": False,
            "check.draws": 0,
            "check.curve_draws": 0,
        } | parse_overrides(sys.argv[1:])
        with tempfile.TemporaryDirectory() as folder:
            report = d2fab.build(DESIGN, folder, overrides=settings, progress=False).report
        files = report["exports"]["gds"]
        spread = report["tolerance"].get("other_figures", {})
        worst = "".join(f"  {spread[key][0]:.2%}" for key in ("efficiency", "uniformity") if key in spread)
        best = f"{BEST_KNOWN[count]:.2f}%" if count in BEST_KNOWN else "-"
        uniformity = files["other_figures"]["uniformity"]
        print(f"{count:5}  {best:>10}  {files['efficiency']:10.2%}  {uniformity:10.2%}{worst}")


if __name__ == "__main__":
    main()
