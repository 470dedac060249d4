"""Files and cells that both mxjit and an exported script are tested on."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np

CLEAN = "town,rain,n\nMalmö,1234.5,3\nOslo,0.25,4\nMalmö,-7,5\n"


def zipped(**files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": "  town    rain  n\n Malmö  1234.5  3\n  Oslo    0.25  4\n Malmö      -7  5\n",
    "savetxt": "# town rain n\nMalmö 1234.5 3\nOslo 0.25 4\nMalmö -7 5\n",
    "markdown": "| town | rain | n |\n|---|---|---|\n| Malmö | 1234.5 | 3 |\n| Oslo | 0.25 | 4 |\n| Malmö | -7 | 5 |\n",
    "spaces": CLEAN.replace(",", " , "),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal comma": 'town,rain,n\nMalmö,"1234,5",3\nOslo,"0,25",4\nMalmö,-7,5\n',
    "thousands points": "town;rain;n\nMalmö;1.234,5;3\nOslo;0,25;4\nMalmö;-7;5\n",
    "thousands spaces": "town;rain;n\nMalmö;1\u202f234,5;3\nOslo;0,25;4\nMalmö;−7;5\n",
    "accounts": 'town,rain,n\nMalmö,"$1,234.50",3\nOslo,$0.25,4\nMalmö,($7.00),5\n',
    "units": "town,rain,n\nMalmö,1234.5 mm,3\nOslo,0.25mm,4\nMalmö,-7 mm,5\n",
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\nOslo", "\n\n  \nOslo") + "\n\n",
    "title": "Rain in 2024\n" + CLEAN,
    "padded title": "Rain in 2024,,\n,,\n" + CLEAN + ",,\n,,\n",
    "details": "Exported,2024-01-31\nRows,3\n\n" + CLEAN,
    "comments": "# made by a logger, v2\n# on Monday\n" + CLEAN + "# end\n",
    "remark among the rows": CLEAN.replace("Oslo", "# paused\nOslo"),
    "group names": "place,measured,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows": CLEAN.replace("\n", ",\n").replace(",n,", ",n"),
    "fence": f"```csv\n{CLEAN}```\n",
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")},
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode("utf-16")),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(a=CLEAN),
}

# Each with what the warning says.
WITH_EXTRA_ROWS = [
    (CLEAN.replace("n\n", "n\n,(mm),\n", 1), "line 2 was taken for a row of units"),
    (CLEAN.replace("n\n", "n\n-,mm,-\n", 1), "line 2 was taken for a row of units"),
    (CLEAN + "Total,1227.75,12\n", "taken for totals"),
    (CLEAN + ",,\nAverage,400,\n", "taken for totals"),
    ("a,b\n1,2\n\n" + CLEAN, "several tables, and the lines above line 4 were left out"),
]

HEADERLESS = ["39, a, 1.5\n50, b, 2.5\n38, a, 0.5\n", "1,2,3\n5,1,2\n4,4,1\n", "a,b,c\na,b,d\ne,b,c\n"]

HEADERS_LIKE_VALUES = [
    "0,1,2",
    "0,1,target",
    "land,2019,2020",
    "400.5,402.1,protein",
    "10m,20m,30m",
    "2024-01,2024-02,2024-03",
]

# Each with what the error says.
FAULTY = [
    ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "t.csv, line 3 has 2 cells, but the header has 3: '4,5'"),
    ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"),
    ("a,b\n1,2,9\n3,4,9\n5,6,9\n", "line 2 has 3 cells"),
    ("a,b,c\n1,2,3,4\n5,6\n7,8,9\n1,1,1\n", "line 2 has 4 cells"),
    ("a,b\n1,2\n7\n3,4\n", "line 3 has 1 cell"),
    ('a,b\n1,"two\nlines"\n\n3,x,y\n4,z\n', "line 5 has 3 cells"),
    ('a,b\n1,x\n2,"open\n3,y\n', "line 3 opens a quotation mark"),
    ("a,b,a\n1,2,3\n", "line 1: columns 1 and 3 are both called 'a'"),
    (CLEAN + CLEAN, "line 5 repeats the header"),
    ("a,b\n", "a header but no rows"),
    ("\n \n", "is empty"),
    ('[{"a": 1}]', "JSON"),
    (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a table"),
    (gzip.compress(CLEAN.encode())[:-9], "cut short"),
    (zipped(a="1", b="2"), "archive of 2 files"),
    (b"PAR1\0\0\0", "as Parquet"),
    (b"\xd0\xcf\x11\xe0", "save it as plain .xlsx"),
]

# Cells, and their values: infinite for one that is no number.
NUMBERS = [
    (["1,234,567", "12"], [1234567, 12]),
    (["1.234.567", "1.000"], [1234567, 1000]),
    (["12,34,567.5", "1"], [1234567.5, 1]),
    (["1'234.5", "2"], [1234.5, 2]),
    (["950", "1,200", "12,345"], [950, 1200, 12345]),
    (["950", "1.200", "12.345"], [950, 1200, 12345]),
    (["$1,234", "-$5", "$-6", "7"], [1234, -5, -6, 7]),
    (["1,50 €", "2 €", "3,25-"], [1.5, 2, -3.25]),
    (["7%", "12.5 %", "0"], [0.07, 0.125, 0]),
    (["1.5D+03", ".5", "5.", "１２"], [1500, 0.5, 5, 12]),
    (["34 ℃", "-2.5 °C"], [34, -2.5]),
    (["NA", "n/a", "?", " ", "-", "#DIV/0!", "None", "2.5"], [*[np.nan] * 7, 2.5]),
    (["1.2×10^3", "2 × 10⁻³", "10²"], [1200, 0.002, np.inf]),
    (["1:00:30", "00:00:01.250"], [3630, 1.25]),
    (["18.00.00", "9.45.30"], [64800, 35130]),
    (["6:30 PM", "12:00:05 AM", "12:15 p.m.", "09:00:00.5am"], [66600, 5, 44100, 32400.5]),
    (["1 day", "2 days"], [1, 2]),
    (["TRUE", "false"], [1, 0]),
    (["950", "1.2k", "300.5"], [950, np.inf, 300.5]),
    (["3 kg", "4 kg", "5 lb"], [3, 4, np.inf]),
    (["1.5", "2.5", "3,5"], [1.5, 2.5, np.inf]),
]

JANUARY_31 = [
    *("2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "31.01.24", "31 Jan 2024", "31-Jan-24"),
    *("January 31, 2024", "Wed, 31 Jan 2024 00:00:00 GMT", "2024-01-31T05:30+05:30", "1/31/2024 12:00 AM"),
]

# Cells, their labels, and how many are blank.
LABELS = [
    (["K", "NA", "CL"], {"K", "NA", "CL"}, 0),
    (["male", "NA", "female", "?"], {"male", "female"}, 2),
    (["M", "F", "NA"], {"M", "F"}, 1),
    (["YES", "NO", "NA"], {"YES", "NO"}, 1),
    (["None", "Some", "Na"], {"None", "Some", "Na"}, 0),
    (["Yes", " yes", "Yes ", "YES.", "ｙｅｓ", "No"], {"Yes", "No"}, 0),
    (["AA", "Aa", "aa", "aa."], {"AA", "Aa", "aa"}, 0),
    (["AABB", "aabb", "mW", "MW", "mPa", "MPa"], {"AABB", "aabb", "mW", "MW", "mPa", "MPa"}, 0),
    (["Type AA", "Type aa", "Way to go", "WAY TO GO", "Y", "y"], {"Type AA", "Type aa", "Way to go", "Y"}, 0),
    (["café", "cafe\u0301", "café"], {"café"}, 0),
]
