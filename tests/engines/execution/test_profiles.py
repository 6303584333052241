from pathlib import Path

import pytest

import qadv_qiskit as qa


def test_config_outranks_the_folder_which_outranks_the_package():
    assert qa.load_engine("aer").shots is None
    Path("backends.toml").write_text('[aer]\nshots = 10\n[mine]\nkind = "aer"\nshots = 20\n')
    Path("other.toml").write_text(
        '\ufeff[aer]\nkind = "aer"\ngradient = "hadamard"\nshots = 30\n', "utf-8"
    )
    assert qa.load_engine("aer").shots == 10
    engine = qa.load_engine("aer", config="other.toml")
    assert (engine.shots, engine.gradient) == (30, "hadamard")
    assert qa.load_engine("mine", config="other.toml").shots == 20
    assert qa.load_engine("mine", shots=None).shots is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[x]\nkind = "aer"\nshotz = 1', "Did you mean 'shots'"),
        ('[x]\nkind = "aer"\nshots = 0', "shots: Input should be greater than 0"),
        ('[x]\nkind = "aer"\ninstance = "a"', "does not apply"),
        ('[x]\nkind = "aer"\n[x.options]\nmethdo = "a"', "methdo"),
        ('[x]\nkind = "fake"\ndevice = "fake_bostn"', "Did you mean 'fake_boston'"),
        ('[x]\nkind = "aer"\ngradient = "hadamar"', "Did you mean 'hadamard'"),
        ("[x]\nshots = 1", "kind"),
        ("[x\n", "not valid TOML"),
        ("shots = 1", "inside a profile"),
        ('[y]\nkind = "aer"', "no engine profile 'x'"),
    ],
)
def test_mistakes_are_named(text, message):
    Path("backends.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        qa.load_engine("x")


@pytest.mark.parametrize(
    "text", ['token = "s3cret"', '[ibm]\nToken = "s3cret"', '[a.options]\napi_key = "s3cret"']
)
def test_a_token_anywhere_in_the_file_is_refused_and_not_repeated(text):
    Path("backends.toml").write_text(text)
    with pytest.raises(ValueError, match="save_account") as caught:
        qa.load_engine("exact")
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("exact", {"shots": 10}, "does not apply"),
        ("ibm", {"shots": None}, "needs shots"),
        ("aer", {"quality": 0.9}, "needs shots"),
        ("aer", {"config": "missing.toml"}, "Cannot read"),
        ("aer", {"token": "x"}, "save_account"),
        ("fake_boston", {"layout": [1, 1]}, "distinct qubits"),
    ],
)
def test_bad_arguments(name, options, message):
    with pytest.raises(ValueError, match=message):
        qa.load_engine(name, **options)
