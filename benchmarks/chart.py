"""Draw the first table of docs/performance.md as docs/pictures/speed.png."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
table = (DOCS / "performance.md").read_text("utf-8").split("\n\n| Work")[1].split("\n\n")[0]
names, ratios = zip(
    *re.findall(r"^\| ([^|]+) \|.*?\| ([\d.]+)× \|", table.replace("`", ""), re.MULTILINE), strict=True
)
ax = Figure((8, 1 + 0.24 * len(names)), layout="constrained").subplots()
bars = ax.barh(names, [float(ratio) - 1 for ratio in ratios], left=1, color="#0072b2")
ax.bar_label(bars, [f"{ratio}×" for ratio in ratios], padding=3, fontsize="small")
ax.set(xscale="log", xlim=(1, 11), ylim=(len(names) - 0.5, -0.5))
ax.set_xlabel("times as fast as the fastest peer, on AVX-512 with VNNI")
ax.set_xticks([1, 2, 5, 10], ["1", "2", "5", "10"])
ax.minorticks_off()
ax.tick_params(axis="y", labelsize="small", length=0)
ax.spines[["top", "right"]].set_visible(False)
ax.figure.savefig(DOCS / "pictures/speed.png", dpi=90, metadata={"Software": None})
