"""A loopback stand-in for IBM Quantum that the real client talks to. Jobs run on Aer."""

import base64
import hashlib
import json
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlparse

import numpy as np
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor import version_2_0 as schema
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeBoston, FakeManilaV2
from qiskit_ibm_runtime.fake_provider.executor.run_quantum_program import run_quantum_program
from qiskit_ibm_runtime.options_models.simulator import SimulatorOptions
from qiskit_ibm_runtime.quantum_program.converters.converters_2_0 import quantum_program_from_2_0

TOKEN = "stand-in-key-0123456789abcdef"
OPEN, PAID = (
    f"crn:v1:bluemix:public:quantum-computing:us-east:a/mock:{n}::" for n in ("open", "paid")
)
DEVICES = {"ibm_small": FakeManilaV2(), "ibm_twin": FakeManilaV2(), "ibm_heron": FakeBoston()}
MAX_EXECUTIONS, MAX_TAGS, OPEN_BATCH_SECONDS = 10_000_000, 8, 600
INSTRUCTIONS = {"rz": 1, "delay": 1, "sx": 2, "x": 2, "cx": 5, "cz": 5, "ecr": 5, "measure": 10}
COMPLETED, QUEUED = {"status": "Completed"}, {"status": "Queued"}
RAN_TOO_LONG = {"status": "Cancelled", "reason": "Ran too long", "reason_code": 1305}
SYSTEM_ERROR = {"status": "Failed", "reason": "Fridge warm", "reason_code": 9999}
USER_ERROR = {"status": "Failed", "reason": "Bad circuit", "reason_code": 1517}


@dataclass
class Job:
    id: str
    request: dict
    instance: str
    program: object
    executions: int
    state: dict = field(default_factory=lambda: {"status": "Queued"})
    result: str = ""
    billed: float = 0
    created: float = field(default_factory=time.monotonic)

    @property
    def unfinished(self):
        return self.state["status"] in ("Queued", "Running")

    @property
    def work(self):
        """Equal for jobs that measure the same thing."""
        items = [item.samplex_arguments for item in self.program.items]
        values = [
            np.asarray(item["parameter_values"]) for item in items if "parameter_values" in item
        ]
        return hashlib.sha256(b"".join(v.tobytes() for v in values)).hexdigest()

    def describe(self):
        about = {
            "id": self.id,
            "backend": self.request["backend"],
            "tags": self.request.get("tags"),
        }
        return about | {"program": {"id": "executor"}, "state": self.state}


def _misfit(circuit, target):
    for step in circuit.data:
        qubits = tuple(circuit.find_bit(qubit).index for qubit in step.qubits)
        if step.name != "barrier" and not target.instruction_supported(step.name, qubits):
            return f"{step.name} on {qubits} does not fit the device"
    return None


def instructions(program):
    """Those of the control system on the busiest qubit, over every circuit that a job runs."""
    counts = Counter()
    for item in program.items:
        for qubit in range(item.circuit.num_qubits):
            counts[qubit] += 50 * item.size()  # initialisation
        for step in item.circuit.data:
            for qubit in step.qubits:
                number = item.circuit.find_bit(qubit).index
                counts[number] += INSTRUCTIONS.get(step.name, 0) * item.size()
    return max(counts.values())


def _compute(program, seed, noise):
    for item in program.items:
        item.samplex.finalize()
    wide = program.items[0].circuit.num_qubits > 20
    method = "matrix_product_state" if wide else "statevector"
    simulator = AerSimulator(method=method, noise_model=noise)
    result = run_quantum_program(simulator, program, SimulatorOptions(seed_simulator=seed))
    data = [
        {
            "results": {k: CompressedTensorModel.from_numpy(v) for k, v in item.items()},
            "metadata": {},
        }
        for item in result
    ]
    model = schema.QuantumProgramResultModel(data=data, metadata={"chunk_timing": []})
    return json.loads(model.model_dump_json())


class StandIn(ThreadingHTTPServer):
    """The service.

    Attributes:
        interfere: `interfere(method, path, reply)` may replace a reply; `reply()` does the work.
        fate: `fate(job)` is the state that an unfinished job has when it is next asked about.
        charge: The seconds that a job takes, or a function of the job that gives them. One that
            takes longer than its limit is stopped there. A system error is not billed.
        billing_is_pending: Whether bills are withheld.
        bill: `bill(seconds)` is how a bill is worded.
        lost: For some job ids, the reply that takes the place of their results.
        queues: The length of each device's queue. A device that is left out is retired.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.jobs, self.batches, self.usage = {}, {}, {}
        self.instances = {PAID: "Premium", OPEN: "Open"}
        self.queues = {"ibm_small": 1, "ibm_twin": 2, "ibm_heron": 3}
        self.interfere = lambda method, path, reply: None
        self.fate = lambda job: COMPLETED
        self.charge, self.billing_is_pending = 1, False
        self.bill = lambda seconds: {"qpu_charge_time_seconds": seconds}
        self.lost, self.noise, self.max_instructions = {}, None, 26_800_000
        self._lock = threading.RLock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def environment(self):
        return {
            "IAM_URL": self.url,
            "GLOBAL_SEARCH_URL": self.url,
            "GLOBAL_CATALOG_URL": f"{self.url}/catalog",
            "QISKIT_IBM_TOKEN": TOKEN,
            "QISKIT_IBM_URL": f"{self.url}/experimental/api/v1",
        }

    @property
    def executions(self):
        return sum(
            job.executions for job in self.jobs.values() if job.state["status"] != "Cancelled"
        )

    @property
    def billed(self):
        return sum(job.billed for job in self.jobs.values())

    def advance(self, job):
        """Move an unfinished job on to its fate, and bill it."""
        job.state = self.fate(job)
        if job.unfinished or job.state == SYSTEM_ERROR:
            return
        seconds = self.charge(job) if callable(self.charge) else self.charge
        limit = job.request.get("cost", 10_800)
        if seconds > limit or job.state == RAN_TOO_LONG:
            job.state, seconds = RAN_TOO_LONG, limit
        job.billed = seconds

    def handle_error(self, request, client_address):
        """A client that is killed drops its connection."""

    def _submit(self, body, instance):
        program, _ = quantum_program_from_2_0(schema.ParamsModel.model_validate(body["params"]))
        executions = program.shots * sum(item.size() for item in program.items)
        target = DEVICES[body["backend"]].target
        problems = [_misfit(item.circuit, target) for item in program.items]
        problems += [
            executions > MAX_EXECUTIONS and "too many executions",
            len(body.get("tags", ())) > MAX_TAGS and "too many tags",
            instructions(program) > self.max_instructions and "too many instructions",
        ]
        if problem := next(filter(None, problems), None):
            return 400, {"errors": [{"message": problem}]}
        job = Job(f"job-{len(self.jobs)}", body, instance, program, executions)
        self.jobs[job.id] = job
        return 200, {"id": job.id, "backend": body["backend"]}

    def _job(self, job, action, body):
        if action == "cancel":
            if not job.unfinished:
                return 409, {}
            job.state = {"status": "Cancelled"}
        elif action == "metrics":
            if job.unfinished or self.billing_is_pending:
                return 200, {"usage": {"status": "pending", **self.bill(0)}}
            return 200, {"usage": {"status": "complete", **self.bill(job.billed)}}
        elif action == "tags":
            job.request["tags"] = body["tags"]
            return 204, ""
        elif action == "results":
            if job.id in self.lost:
                return self.lost[job.id]
            if job.state["status"] == "Completed" and not job.result:
                sent = job.request["params"]["quantum_program"]
                echoed = {name: sent[name] for name in ("passthrough_data", "semantic_role")}
                job.result = _compute(job.program, 10_007 * int(job.id[4:]), self.noise) | echoed
            return 200, job.result
        elif job.unfinished:
            self.advance(job)
        return 200, job.describe()

    def _backend(self, name, part):
        if part == "status":
            return {"state": True, "status": "active", "length_queue": self.queues[name]}
        fake = DEVICES[name]
        file = fake.conf_filename if part == "configuration" else fake.props_filename
        return json.loads((Path(fake.dirname) / file).read_text()) | {"backend_name": name}

    def reply(self, method, path, query, body, instance):
        with self._lock:
            match method, path.strip("/").split("/"):
                case "POST", ["identity", "token"]:
                    claims = json.dumps({"iat": int(time.time()), "exp": int(time.time()) + 3600})
                    parts = [
                        base64.urlsafe_b64encode(p.encode()).decode()
                        for p in ('{"alg":"none"}', claims)
                    ]
                    return 200, {"access_token": ".".join([*parts, ""]), "refresh_token": "none"}
                case "POST", ["v3", "resources", "search"]:
                    about = {"tags": [], "doc": {"extensions": {"a": 1}}}
                    return 200, {"items": [
                        {"crn": crn, "name": plan.lower(), "service_plan_unique_id": plan, **about}
                        for crn, plan in self.instances.items()
                    ]}  # fmt: skip
                case "GET", ["catalog", plan]:
                    pricing = {"pricing": {"type": "free" if plan == "Open" else "paid"}}
                    return 200, {"overview_ui": {"en": {"display_name": plan}}, "metadata": pricing}
                case "GET", ["backends"]:
                    return 200, {"devices": [
                        {"name": n, "status": {"name": "online"}, "queue_length": q}
                        | {"qubits": DEVICES[n].num_qubits}
                        for n, q in self.queues.items()
                    ]}  # fmt: skip
                case "GET", ["backends", name, part] if name in self.queues:
                    return 200, self._backend(name, part)
                case "GET", ["instances", "usage"]:
                    return 200, self.usage
                case "POST", ["sessions"]:
                    self.batches[name := f"batch-{len(self.batches)}"] = body
                    return 200, {"id": name}
                case "GET", ["sessions", name]:
                    life = self.batches[name].get("max_ttl") or OPEN_BATCH_SECONDS
                    return 200, {"id": name, "max_ttl": min(life, OPEN_BATCH_SECONDS)}
                case "PATCH", ["sessions", name]:
                    self.batches[name] |= body
                    return 200, {}
                case "POST", ["jobs"]:
                    return self._submit(body, instance)
                case "GET", ["jobs"]:
                    tags = set(query.get("tags", ()))
                    found = [
                        j.describe()
                        for j in self.jobs.values()
                        if tags <= set(j.request.get("tags", ())) and j.instance == instance
                    ]
                    return 200, {"jobs": found, "count": len(found)}
                case _, ["jobs", name, *action] if name in self.jobs:
                    if self.jobs[name].instance == instance:
                        return self._job(self.jobs[name], "".join(action), body)
            return 404, {}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        url, content = (
            urlparse(self.path),
            self.rfile.read(int(self.headers.get("Content-Length", 0))),
        )
        path = url.path.removeprefix("/experimental/api/v1")
        body = json.loads(content) if content.startswith(b"{") else {}

        def reply():
            return self.server.reply(
                self.command, path, parse_qs(url.query), body, self.headers["Service-CRN"]
            )

        status, answer, *headers = self.server.interfere(self.command, path, reply) or reply()
        content = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(status)
        for header in [
            ("Content-Type", "application/json"),
            ("Content-Length", len(content)),
            *headers,
        ]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_PUT = respond

    def log_message(self, *args):
        pass
