"""A run stays on its device, and every result says where and when it was measured."""

import json
import sqlite3
from contextlib import closing
from dataclasses import asdict
from datetime import UTC, datetime

import numpy as np
import pytest
from qiskit.primitives import StatevectorEstimator

import qadv_qiskit as qa
from qadv_qiskit.errors import JobError, ServiceError
from tests.engines.execution.stand_in import COMPLETED, QUEUED, SYSTEM_ERROR
from tests.engines.execution.test_recovery import SETTINGS, gradient, on
from tests.engines.execution.test_service import MODEL, X, assert_right


def devices(server):
    return [job.request["backend"] for job in server.jobs.values()]


@pytest.mark.parametrize(
    ("source", "options", "device", "mitigation"),
    [
        ("aer", {}, "aer", "none"),
        ("aer", {"shots": 64, "journal": "own"}, "aer", "none"),
        ("fake_manila", {"shots": 64, "resilience": 1}, "fake_manila", "readout mitigation (TREX)"),
        (StatevectorEstimator(), {}, "StatevectorEstimator", "none"),
    ],
)
def test_every_local_job_has_a_record(source, options, device, mitigation):
    engine = qa.load_engine(source, job_per_component=True, **options)
    assert qa.estimate_cost(MODEL, X, engine).records == ()
    usage = qa.input_gradient(MODEL, X, engine).usage
    assert len(usage.records) == usage.jobs == 2
    for record in usage.records:
        assert (record.job_id, record.device, record.reused) == (None, device, False)
        assert (record.mitigation, len(record.layout)) == (mitigation, 3)
        assert abs(datetime.now(UTC) - datetime.fromisoformat(record.date)).total_seconds() < 600
    assert "reused" not in str(usage)
    again = qa.Usage.from_dict(json.loads(json.dumps(asdict(usage + usage))))
    assert again == usage * 2 and again.records == usage.records * 2


def test_records_name_the_job_and_the_qubits_that_it_used(server):
    usage = gradient(device="ibm_heron", resilience=2, shots=64).usage
    for record, job in zip(usage.records, server.jobs.values(), strict=True):
        circuit = job.program.items[0].circuit
        pairs = [step.qubits for step in circuit.data if step.name == "cz"]
        assert set(record.layout) == {circuit.find_bit(q).index for pair in pairs for q in pair}
        assert (record.job_id, record.device) == (job.id, "ibm_heron")
        assert "zero-noise extrapolation" in record.mitigation


def test_a_year_later_the_samples_come_under_their_own_device_and_date(server, rerun, caplog):
    first = gradient()
    with closing(sqlite3.connect("journal.sqlite")) as database, database:
        database.execute("UPDATE jobs SET created = '2026-02-03T04:05:06+00:00'")
    server.queues["ibm_small"] = 99
    rerun()
    engine = qa.load_engine("ibm", **SETTINGS)
    assert "ibm_twin" in repr(engine)
    again = qa.input_gradient(MODEL, X, engine)
    assert np.array_equal(again.values, first.values) and "ibm_small" in repr(engine)
    assert [r.layout for r in again.usage.records] == [r.layout for r in first.usage.records]
    assert str(again.usage).endswith("2 job(s) sent to ibm_small on 2026-02-03")
    assert caplog.text.count("Reusing jobs that were sent to ibm_small on 2026-02-03") == 1


def test_a_resumed_attack_stays_on_its_device(server, rerun):
    flat = MODEL.with_weights(np.zeros(12))

    def attack():
        engine = qa.load_engine("ibm", shots=256, resilience=0)
        return qa.attack(
            flat, X[:1], flat.predict(X[:1]), qa.Fidelity(0.9999), steps=3, engine=engine
        )

    server.fate = lambda job: SYSTEM_ERROR if job.id == "job-1" else COMPLETED
    with pytest.raises(JobError):
        attack()
    server.queues["ibm_small"] = 99
    rerun()
    assert attack().usage.reused_jobs == 1
    assert len(server.jobs) > 2 and set(devices(server)) == {"ibm_small"}


def test_the_engines_of_one_run_share_a_device_and_take_no_others_samples(server, rerun):
    gradient()
    server.queues["ibm_small"] = 99
    rerun()
    gradient(seed=1)
    server.queues["ibm_small"] = 0
    assert gradient().usage.reused_jobs == 0
    assert devices(server) == ["ibm_small"] * 2 + ["ibm_twin"] * 4


@pytest.mark.parametrize("same_run", [True, False])
def test_a_job_abandoned_on_a_retired_device_stops_nothing(same_run, server, rerun):
    server.fate = lambda job: QUEUED if job.request["backend"] == "ibm_small" else COMPLETED
    with pytest.raises(JobError):
        gradient(timeout=0)
    del server.queues["ibm_small"]
    if not same_run:
        rerun()
    assert_right(gradient(seed=1))
    rerun()
    assert_right(gradient())
    assert devices(server)[2:] == ["ibm_twin"] * 4


def test_a_device_that_is_out_of_reach_is_not_taken_for_retired(server, rerun):
    gradient()
    server.queues["ibm_small"] = 99
    rerun()
    on(server, "GET", "/backends/ibm_small/configuration", [(500, {})] * 99)
    with pytest.raises(ServiceError, match="ibm_small"):
        gradient()
    assert len(server.jobs) == 2
