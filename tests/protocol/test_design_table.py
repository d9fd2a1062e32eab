import io

import pandas as pd
import pytest

import brian_conn as bc

CLEAN = "group,Pre,Train,Test\nNA,10A+,!4AB+/4C-,#B\nControl,,+,1-\n"
GROUPS = {
    "NA": {"Pre": "10A+", "Train": "!4AB+/4C-", "Test": "#B"},
    "Control": {"Pre": "", "Train": "+", "Test": "1-"},
}


@pytest.fixture
def load_design(tmp_path):
    def load_design(text, name="design.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return bc.load_protocol(tmp_path / name)

    return load_design


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("group", "GROUP"),
        "Table 1\n\n" + CLEAN.replace("\n", ",\n,,,,\n"),
        CLEAN.replace(",+,", ',"\'+",'),
        ",group,Pre,Train,Test\n0,NA,10A+,!4AB+/4C-,#B\n1,Control,,+,1-\n",
        "Pre,Train,Test,Group,Notes\n10A+,!4AB+/4C-,#B,NA,tone\n,+,1-,Control,\n",
    ],
)
def test_format_variants_give_same_protocol(load_design, text):
    assert load_design(text) == bc.Protocol(GROUPS, name="design")


def test_suffix_is_case_insensitive(load_design):
    assert load_design(CLEAN, "design.CSV") == bc.Protocol(GROUPS, name="design")


def test_setting_columns_apply_to_groups(load_design):
    protocol = load_design(
        "Group;Train;ITI;Context;US duration;subjects\nX;A+;2,5;K;5;8\nY;A+;40;;5;8\n"
    )
    groups = {
        "X": {"Train": bc.Phase("A+", iti=2.5, context="K")},
        "Y": {"Train": bc.Phase("A+", iti=40)},
    }
    assert protocol == bc.Protocol(groups, name="design", us_duration=5, subjects=8)
    timed = load_design("group,Train,iti,time_unit,configural\nX,AB+,30 s,1 s,TRUE\n")
    options = {"iti": "30 s", "time_unit": "1 s", "configural": True}
    assert timed == bc.Protocol({"X": {"Train": "AB+"}}, name="design", **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *[
            (f"group,P,Q\nG,A+,{cell}\n", "line 2: .* would be read as cues")
            for cell in ("NA", "N/A", "#N/A", "#REF!", "#NAME?", "TRUE", "Home cage")
        ],
        ("Train,Test\n10A+,#A\n", "needs a column 'group'"),
        ("group,P\nG,A+\nG,B+\n", "'G' has more than one row"),
        ("group,P\nG,A+\n,B+\n", "line 3: this row has no group"),
        ("group,P,p\nG,A+,B+\n", "two columns named"),
        ("group,P\nG,A+,B-\n", "quotation marks"),
        (",group,P\nB+,G,A+\n", "column that has no name"),
        ("group\nG\n", "no column for a phase"),
        ("group,P\nG,A+\nH,\n", "'H' has no trials"),
        ("group,P\nG,10A+?\n", r"design\.csv: Group 'G', phase 'P'"),
        ("group,P,iti\nG,A+,NA\n", "iti must be a number"),
        ("group,P,subjects\nG,A+,4\nH,A+,5\n", "same value for every group"),
    ],
)
def test_invalid_design_table_raises_input_error(load_design, text, message):
    with pytest.raises(bc.InputError, match=message):
        load_design(text)


def test_phase_setting_column_applies_to_one_phase(load_design):
    protocol = load_design(
        "Group,Acq,Acq context,Test,test ITI,context\nABA,2X+,A,#X,5,C\nCC,2X+,,#X,,C\n"
    )
    groups = {
        "ABA": {"Acq": bc.Phase("2X+", context="A"), "Test": bc.Phase("#X", iti=5)},
        "CC": {"Acq": "2X+", "Test": "#X"},
    }
    assert protocol == bc.Protocol(groups, name="design", context="C")


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("Inter-trial interval", "2 min", "is a time"),
        ("US", "0.5", "us_intensity"),
        ("context", "none", "leave it empty"),
        *[("Rest", dash, "could mean no trials.*1-") for dash in ("-", "--", "\u2014", "\u2212")],
        ("Retention", "30 d", "is a time"),
    ],
)
def test_ambiguous_column_raises_input_error(load_design, column, cell, message):
    with pytest.raises(bc.InputError, match=message):
        load_design(f"Group,Train,{column}\nOne,2A+,{cell}\n")


@pytest.mark.parametrize("column", ["Remarks", "Comment", "Note(s)", "notes 2", "Train remark"])
def test_remark_column_is_ignored(load_design, column):
    protocol = load_design(f"Group,Train,{column}\nOne,2A+,as in 10B+\n")
    assert protocol == bc.Protocol({"One": {"Train": "2A+"}}, name="design")


def test_phase_name_ending_in_note_is_not_remark(load_design):
    assert load_design("Group,High note\nOne,2A+\n").phases == ("High note",)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.set_index("Group"),
        lambda frame: frame.set_index("Group").rename_axis(None),
        lambda frame: frame.rename(columns={"Group": "groups"}),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("series"),
    ],
)
@pytest.mark.parametrize("names", [("X", "Y"), ("1", "2"), ("Cre+", "10 mg")])
def test_dataframe_and_dict_of_columns_equal_csv_file(load_design, convert, names):
    text = "Group,Pre,Train,iti,seed,Remarks\n{},10A+,4AB+,30,1,ok\n{},,4AB+,,1,\n".format(*names)
    frame = pd.read_csv(io.StringIO(text), dtype={"Group": int if names[0] == "1" else str})
    if names[0] == "1":
        frame = frame.astype({"Group": object})
    protocol = bc.Protocol(convert(frame), name="design", us_duration=5)
    assert tuple(protocol.groups) == names
    assert protocol == load_design(text).replace(us_duration=5)


def test_group_named_group_is_not_column():
    protocol = bc.Protocol({"Group": ["10A+", "#A"], "Control": ["10B+", "#A"]})
    assert list(protocol.groups) == ["Group", "Control"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"Group": ["A+", "B+"], "P": ["2A+", "2B+"]}, "ambiguous. Pass a DataFrame.*1A\\+"),
        ({"Group": ["X", "Y"], "P": ["2A+"]}, "one value for each group"),
        ({"Group": ["X", "Y"], "P": "2A+"}, "must be a list"),
        ({"Group": ["X"], "P": ["2A+"], "iti": [5]}, "iti is both an argument and a column"),
        (pd.DataFrame({"P": ["2A+"]}), "needs a column 'Group'"),
    ],
)
def test_invalid_columns_are_rejected(columns, message):
    with pytest.raises(bc.InputError, match=message):
        bc.Protocol(columns, iti=10)


@pytest.mark.parametrize(
    ("column", "first", "second"),
    [
        ("Sex", "F", "M"),
        ("Sex", "M/F", ""),
        ("Room", "A", "B"),
        ("Genotype", "WT", "+/-"),
        ("Lesion", "+", ""),
        ("Blood group", "A+", "B-"),
        ("Dose", "10mg", "5 mg"),
        ("Cage", "3C", "4D"),
        ("Shock", "1 mA", "2 mA"),
        ("Genotype", "WT", "Cre+"),
        ("Genotype", "KO -/-", "WT +/+"),
    ],
)
def test_covariate_column_raises_input_error(load_design, column, first, second):
    with pytest.raises(bc.InputError, match=f"line 2: column '{column}' may not be a phase.*10A-"):
        load_design(f"Group,{column},Train\nOne,{first},2AB+\nTwo,{second},2AB+\n")


@pytest.mark.parametrize(
    "cells",
    [
        ("10A", "10C"),
        ("A-", "F"),
        ("#A", ""),
        ("10+", "1-"),
        ("(tone)", ""),
        ("A>B", "B"),
        ("", ""),
    ],
)
def test_one_unambiguous_cell_identifies_phase_column(load_design, cells):
    protocol = load_design("Group,First,Train\nOne,{},2AB+\nTwo,{},2AB+\n".format(*cells))
    assert tuple(phases["First"].trials for phases in protocol.groups.values()) == cells


def test_range_cell_is_parsed_as_pair(load_design):
    protocol = load_design("Group;Train;Train window;iti\nX;A+;0 to 5;2,5 to 30\nY;A+;;40\n")
    groups = {
        "X": {"Train": bc.Phase("A+", iti=(2.5, 30), window=(0, 5))},
        "Y": {"Train": bc.Phase("A+", iti=40)},
    }
    assert protocol == bc.Protocol(groups, name="design")
    timed = load_design("group,Train,iti,time_unit\nX,A+,30 s to 2 min,1 s\n")
    assert timed.settings["iti"] == timed.replace(iti=("30 s", "120 s")).settings["iti"]
    assert load_design("group;Train;iti;time_unit\nX;A+;0,5 min  TO\xa02 min;1 s\n") == timed
    for cell, message in [
        ("20 to 40 s", "unit on both ends"),
        ("20-40", "as in 10 to 30"),
        ('"10,30"', "a range or a decimal"),
    ]:
        with pytest.raises(bc.InputError, match=message):
            load_design(f"group,Train,iti,time_unit\nX,A+,{cell},2 s\n")
