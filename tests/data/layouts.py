"""Invented files in the manners of instruments and agencies. Each holds WAVE and SIGNAL, among other things."""

WAVE, SIGNAL = [400.5 + row for row in range(12)], [2 * row + 1 for row in range(12)]
UNNAMED = ["column1", "column2"]


def rows(line):
    cells = (
        {"x": x, "y": y, "n": n, "c": str(x).replace(".", ",")}
        for n, (x, y) in enumerate(zip(WAVE, SIGNAL, strict=True), 1)
    )
    return "".join(line.format(**each) + "\n" for each in cells)


def details(line, count=30):
    return "".join(line.format(key=f"Setting{chr(97 + n % 26)}{n // 26 or ''}", n=n) + "\n" for n in range(count))


TABS, SPACES, COMMAS = rows("{x}\t{y}"), rows("  {x}   {y}"), rows("{x},{y}")
PROSE = "Readings of the lamp, taken in 2024 by the optics group.\nFree to use, with credit.\nGaps are marked.\n"

# The text, its headers, of which the last two hold WAVE and SIGNAL, and a word from each warning.
LAYOUTS = {
    "details": ("Lamp scan\nTaken: Mon 3 May 09:00\nOperator: none\n" + TABS, UNNAMED, ["no header"]),
    "markers": (details("{key}: {n}") + ">>>Begin<<<\n" + TABS + ">>>End<<<\n", UNNAMED, ["line 32", "last lines"]),
    "more details than rows": (details("{key} = {n}") + "wave signal\n" + SPACES, ["wave", "signal"], []),
    "details beyond the head": (details("{key}\t{n}\t1", 400) + "\nw,s\n" + COMMAS * 50, ["w", "s"], []),
    "keys as wide as the table": ("Maker,Acme\nMode,slow\nPoints,12\nnm,Abs\n" + COMMAS, ["nm", "Abs"], []),
    "keys on both sides": (
        "TITLE,lamp\nUNITS,nm\nCOUNT,12\nXY\n" + COMMAS + "\n[Extra]\nOperator,Ann\nSlit,2\n",
        UNNAMED,
        ["no header", "last lines"],
    ),
    "keys with colons": ("Sample:\tlamp\nGain:\t3\nMode:\tslow\n" + TABS, UNNAMED, ["no header"]),
    "sections": ("[Header]\nTool;v2\n\n[Data]\nwave;signal\n" + rows("{c};{y}"), ["wave", "signal"], []),
    "comments of two words": ("# Tank readings\n#\n# taken by hand\n" + SPACES, UNNAMED, ["no header"]),
    "header in comments": ("# Lamp, on 3 May\n#\n# wave signal\n# -----\n" + SPACES, ["wave", "signal"], []),
    "comment as wide as the table": ("# made by a logger, v2\nwave,signal\n" + COMMAS, ["wave", "signal"], []),
    "other comment marks": (
        "! lamp 1 of 2\n; slit 2 nm\n* taken by hand\n% wave signal\n" + SPACES,
        ["wave", "signal"],
        [],
    ),
    "plot commands": (
        '# a run\n@ title "Lamp"\n@ xaxis label "nm"\n@ s0 legend "S"\n' + SPACES,
        UNNAMED,
        ["no header"],
    ),
    "comments among the rows": ("w s\n" + SPACES.replace("  403.5", "# lamp off\n  403.5"), ["w", "s"], []),
    "comment with a comma": ("w,s\n" + COMMAS.replace("403.5", "# off, then on\n403.5"), ["w", "s"], []),
    "prose and a labelled header": (
        PROSE * 6 + "b1 =  500  250\nb2 =  0.1  0.5\n\nData:  wave   signal\n" + SPACES,
        ["wave", "signal"],
        [],
    ),
    "units for some columns": (
        PROSE + " day  wave  signal\n  nm  V\n" + rows(" {n}  {x}  {y}"),
        ["day", "wave", "signal"],
        ["line 5 was taken for a row of units"],
    ),
    "long units": ("wave;signal\n[nm];[% of 100 counts]\n" + rows("{x};{y}"), ["wave", "signal"], ["units"]),
    "column formats": (
        "# A gauge\n#\n# Site 12 on the river\nagency\twave\tsignal\n5s\t14n\t14n\n" + rows("RIV\t{x}\t{y}"),
        ["agency", "wave", "signal"],
        ["units"],
    ),
    "a logger's four lines": (
        '"FMT","Hut","L1","512","v3"\n"TIME","wave","signal"\n"TS","nm","mV"\n"","Smp","Avg"\n'
        + rows('"2024-01-{n:02} 10:00:00",{x},{y}'),
        ["TIME", "wave", "signal"],
        ["line 3", "line 4"],
    ),
    "levels of a header": (
        "Kind,wave,signal\nLamp,A,A\nDate,,\n" + rows("2024-01-{n:02},{x},{y}"),
        ["Kind", "wave", "signal"],
        ["line 2", "line 3"],
    ),
    "a sheet's details": (
        details("{key},{n},,", 9) + "site,day,wave,signal\n" + rows("Hut,{n},{x},{y}") + ",,,\nSource: the hut,,,\n",
        ["site", "day", "wave", "signal"],
        ["last lines"],
    ),
    "a legend below": (
        "wave,signal\n" + COMMAS + "\nwave: in nm\nsignal: in V, raw\n",
        ["wave", "signal"],
        ["last lines"],
    ),
    "a second table below": ("w,s\n" + COMMAS + "\nMeans\nlow,high\n1,2\n3,4\n", ["w", "s"], ["below line 13"]),
    "a wider table below": ("w,s\n" + COMMAS + "\npeak,at,width\n1,2,3\n", ["w", "s"], ["last lines"]),
    "R's row names": ('"wave" "signal"\n' + rows('"{n}" {x} {y}'), ["unnamed1", "wave", "signal"], ["row names"]),
    "R's bare row names": ("wave\tsignal\n" + rows("gene{n}\t{x}\t{y}"), ["unnamed1", "wave", "signal"], ["row names"]),
    "aligned decimal commas": (PROSE + "wave signal\n" + rows("{c} {y},0"), ["wave", "signal"], []),
    "a title of two words": (
        "Lamp scan\n" + rows("2024-01-{n:02} 10:00,{x},{y}"),
        [*UNNAMED, "column3"],
        ["no header"],
    ),
}
