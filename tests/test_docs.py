"""The notebooks and the manual run as they stand, and say what the code does."""

import getpass
import re
import shlex
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import qadv_qiskit as qa
from qadv_qiskit.cli import main
from qadv_qiskit.engines.execution.profiles import Profile
from tests.engines.execution.conftest import server  # noqa: F401
from tests.engines.execution.stand_in import OPEN, TOKEN

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
IBM = ROOT / "docs/ibm.md"


def name(path):
    return path.name


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run(page):
    names = {}
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), names)
    return names


@pytest.mark.parametrize("page", [p for p in PAGES if p != IBM and blocks(p, "python")], ids=name)
def test_a_pages_python_runs(page):
    for library in ("torch", "pennylane"):
        if f"\nimport {library}" in page.read_text("utf-8"):
            pytest.importorskip(library)
    assert run(page)["qa"] is qa


def test_the_ibm_page_reaches_a_result_within_the_open_plan(server, monkeypatch):  # noqa: F811
    monkeypatch.setattr(getpass, "getpass", lambda prompt: TOKEN)
    names = run(IBM)
    assert {job.instance for job in server.jobs.values()} == {OPEN}
    assert names["found"].significant.all()
    assert 20 < names["engine"].spent_qpu_seconds < 45
    recorded = [
        record["job_id"] for record in qa.load_report("audit.json").data["usage"]["records"]
    ]
    assert recorded == list(server.jobs)[1:]


def test_the_ibm_pages_profiles_load():
    Path("backends.toml").write_text(blocks(IBM, "toml")[0])
    assert qa.load_engine("rehearsal").profile.max_qpu_seconds == 30


def test_the_commands_shown_parse():
    lines = [line for page in PAGES for text in blocks(page, "sh") for line in text.splitlines()]
    shown = [shlex.split(line, comments=True) for line in lines if line.startswith("qadv ")]
    assert {words[1] for words in shown} == set(main.commands)
    for _, command, *words in shown:
        main.commands[command].make_context(command, words)


def test_the_reference_is_complete(digits, digits_clf):
    report = qa.audit(digits_clf, *digits[2:])
    for page, words in (
        ("api", qa.__all__),
        ("ibm", Profile.model_fields),
        ("formats", report.data),
    ):
        text = (ROOT / f"docs/{page}.md").read_text("utf-8")
        assert [word for word in words if not re.search(rf"`{word}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name)
def test_a_notebook_runs_offline_and_has_its_pictures_saved(path, monkeypatch, tmp_path):
    monkeypatch.delenv("MPLBACKEND")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(path, as_version=4)
    saved = pictures(notebook)
    guard = (ROOT / "tests/loopback.py").read_text() + "guard()"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(guard))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert pictures(notebook) == saved > 0
    assert not any("Warning" in output.get("text", "") for output in outputs(notebook))
