"""The back end in the real server. Usage: serving_test.py cpu|gpu MODELS BACKENDS"""

import http.client
import itertools
import os
import shutil
import sys
import tempfile
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TAG, MODELS, BACKENDS = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
sys.path.append(str(Path(__file__).resolve().parents[2] / "triton"))
os.environ["no_proxy"] = "127.0.0.1"

try:
    import local_server
    import numpy
    import tritonclient.grpc
    import tritonclient.http
    from tritonclient.utils import InferenceServerException, np_to_triton_dtype

    local_server.command(BACKENDS, MODELS)
except ModuleNotFoundError as error:
    print(f"skipped: {error}")
    sys.exit(1 if os.environ.get("REPRISE_REQUIRE_TRITON") == "1" else 77)
if not (MODELS / "rows.reprise").exists():
    print("skipped: no GPU")
    sys.exit(77)


class Client:
    def __init__(self, server, protocol="grpc"):
        self.module = getattr(tritonclient, protocol)
        self.raw = self.module.InferenceServerClient(getattr(server, protocol))

    def tensors(self, inputs):
        made = []
        for name, array in inputs.items():
            dtype = np_to_triton_dtype(array.dtype)
            made.append(self.module.InferInput(name, array.shape, dtype))
            made[-1].set_data_from_numpy(array)
        return made

    def infer(self, model, inputs, **options):
        return self.raw.infer(f"{model}.reprise", self.tensors(inputs), **options)

    def output(self, model, x, **options):
        inputs = {"x": numpy.float32(x)}
        return self.infer(model, inputs, **options).as_numpy("output0").tolist()


def parameter(key, value):
    return f'parameters {{key: "{key}" value {{string_value: "{value}"}}}}'


def rows_request(generator, rows):
    return {
        "x": generator.integers(-(2**20), 2**20, (rows, 4)).astype("f4"),
        "ids": generator.integers(0, 100, (rows, 1)).astype("i4"),
        "shift": numpy.full((rows, 1), generator.integers(2), "f4"),
    }


def check_rows(inputs, result):
    numpy.testing.assert_array_equal(result.as_numpy("y"), inputs["x"] * 3 + inputs["shift"])
    numpy.testing.assert_array_equal(result.as_numpy("twice"), inputs["ids"] * 2)


# Each spoils a request of two rows, and has a part of the message that it must get.
MALFORMED = [
    (lambda good: good | {"ids": good["ids"] + 100}, "must lie in 0..99"),
    (lambda good: good | {"shift": numpy.float32([[1], [2]])}, "the same in each row"),
    (lambda good: good | {"x": good["x"].astype("f8")}, "FP32"),
    (lambda good: good | {"x": good["x"][:, :3]}, "shape"),
    (lambda good: good | {"x": good["x"][:1]}, "batch size"),
    (lambda good: {"x": good["x"]}, "inputs"),
]
LISTED_X = 'input {name: "x" data_type: TYPE_FP32 dims: [-1, 4]}'


class ServerTest(unittest.TestCase):
    """Each class has a server, and a repository of copies of the models."""

    @classmethod
    def setUpClass(cls):
        cls.repository = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        shutil.copytree(MODELS, cls.repository, dirs_exist_ok=True)
        flags = ["--model-control-mode=explicit", "--load-model=*"]
        cls.server = local_server.Server(BACKENDS, cls.repository, *flags)
        cls.addClassCleanup(cls.server.stop)
        cls.client = Client(cls.server)

    def refused(self, message):
        return self.assertRaisesRegex(InferenceServerException, message)

    def load_as(self, name, source, config):
        folder = self.repository / f"{name}.reprise"
        shutil.copytree(self.repository / f"{source}.reprise", folder, dirs_exist_ok=True)
        (folder / "config.pbtxt").write_text(config)
        self.client.raw.load_model(folder.name)

    def config(self, model):
        return self.client.raw.get_model_config(f"{model}.reprise").config

    def counts(self, model):
        [found] = self.client.raw.get_inference_statistics(f"{model}.reprise").model_stats
        return found.inference_stats.success.count, found.execution_count


class Serving(ServerTest):
    def test_sixteen_clients_each_get_their_own_answers(self):
        def send(number):
            client = Client(self.server, "http" if number % 2 else "grpc")
            generator = numpy.random.default_rng(number)
            for i in range(625):
                if i % 10 == 9:
                    spoil, message = MALFORMED[generator.integers(len(MALFORMED))]
                    with self.refused(message):
                        client.infer("busy", spoil(rows_request(generator, 2)))
                else:
                    inputs = rows_request(generator, generator.choice([1, 1, 2, 3, 5, 7, 16]))
                    check_rows(inputs, client.infer("busy", inputs))

        config = "instance_group {count: 2} dynamic_batching {max_queue_delay_microseconds: 500}"
        self.load_as("busy", "rows", config)
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(send, range(16)))
        answered, calls = self.counts("busy")
        self.assertEqual(answered, 16 * (625 - 62))
        self.assertLess(calls, answered)

    def test_bytes_that_are_no_request_fail_alone(self):
        for body in (b"", b"{", b'{"inputs": [{"name": "x"}]}', bytes(range(256))):
            connection = http.client.HTTPConnection(self.server.http)
            connection.request("POST", "/v2/models/tally.reprise/infer", body)
            self.assertGreaterEqual(connection.getresponse().status, 400)
            connection.close()
        self.assertEqual(self.client.output("mixing", [[1, 2, 3, 4]]), [[2, 3, 4, 5]])

    def test_only_a_promise_of_independent_rows_turns_batching_on(self):
        self.assertTrue(self.config("rows").HasField("dynamic_batching"))
        self.assertEqual(self.config("rows").max_batch_size, 16)
        self.assertFalse(self.config("mixing").HasField("dynamic_batching"))

        def send(number):
            client = Client(self.server)
            for _ in range(50):
                self.assertEqual(client.output("mixing", [[number] * 4]), [[2 * number] * 4])

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(send, range(8)))
        with self.refused("batch"):
            self.client.output("mixing", numpy.ones((3, 4)))

    def test_more_rows_than_the_file_takes_are_split(self):
        self.load_as("wide", "rows", "max_batch_size: 64")
        self.assertTrue(self.config("wide").HasField("dynamic_batching"))
        self.load_as("apart", "mixing", "max_batch_size: 16")
        self.assertFalse(self.config("apart").HasField("dynamic_batching"))
        inputs = rows_request(numpy.random.default_rng(0), 37)
        check_rows(inputs, self.client.infer("wide", inputs))

    def test_interleaved_sequences_keep_their_own_state(self):
        clients = {7: self.client, 8: Client(self.server, "http")}
        for _ in range(2):  # the second time, each starts afresh
            for step, (number, client) in itertools.product(range(1, 21), clients.items()):
                marks = {"sequence_start": step == 1, "sequence_end": step == 20}
                total = client.output("tally", [number, 1], sequence_id=number, **marks)
                self.assertEqual(total, [step * number, step])
                if step == 10:
                    with self.refused("shape"):
                        client.output("tally", [1, 2, 3], sequence_id=number)
        with self.refused("START"):
            self.client.output("tally", [1, 1], sequence_id=7)

    def test_a_sequence_past_the_limit_waits_and_takes_no_other_state(self):
        config = "sequence_batching {max_sequence_idle_microseconds: 60000000 "
        self.load_as("few", "tally", config + "oldest {max_candidate_sequences: 2}}")
        for number in (1, 2):
            self.client.output("few", [number, 0], sequence_id=number, sequence_start=True)
        with ThreadPoolExecutor(1) as pool:
            start = {"sequence_id": 3, "sequence_start": True, "sequence_end": True}
            third = pool.submit(Client(self.server).output, "few", [30, 0], **start)
            time.sleep(0.2)
            self.assertFalse(third.done())
            last = {"sequence_end": True}
            self.assertEqual(self.client.output("few", [1, 0], sequence_id=2, **last), [3, 0])
            self.assertEqual(third.result(), [30, 0])
        self.assertEqual(self.client.output("few", [1, 0], sequence_id=1, **last), [2, 0])

    def test_a_warm_up_leaves_nothing_in_the_state(self):
        value = "value {data_type: TYPE_FP32 dims: [2] random_data: true}"
        self.load_as("warm", "tally", f'model_warmup {{batch_size: 1 inputs {{key: "x" {value}}}}}')
        marks = {"sequence_id": 1, "sequence_start": True, "sequence_end": True}
        self.assertEqual(self.client.output("warm", [1, 2], **marks), [1, 2])

    def test_two_results_of_one_name_are_refused(self):
        shutil.copytree(MODELS.with_name(f"{TAG}_refused"), self.repository, dirs_exist_ok=True)
        with self.refused("'x_out' is both an output"):
            self.client.raw.load_model("clash.reprise")

    def test_undeclared_state_carries_nothing_to_the_next_request(self):
        for _ in range(3):
            self.assertEqual(self.client.output("undeclared", [1, 2]), [1, 2])

    def test_a_request_names_a_function_of_a_bundle(self):
        self.assertEqual(self.client.output("pair", [1, 2], parameters={"entry": "double"}), [2, 4])
        inputs = {"x": numpy.float32([1, 2])}
        bumped = self.client.infer("pair", inputs, parameters={"entry": "bump"})
        self.assertEqual(bumped.as_numpy("x_out").tolist(), [2, 3])
        with self.refused(r"one of the functions \[bump, double\]"):
            self.client.output("pair", [1, 2])

    def test_a_request_may_not_name_the_tensors_of_another_function(self):
        double = {"parameters": {"entry": "double"}}
        x = numpy.float32([1, 2])
        self.assertEqual(self.client.output("unlike", x, **double), [2, 4])
        with self.refused("'double' has no input 'other'"):
            self.client.infer("unlike", {"x": x, "other": x}, **double)
        own, foreign = map(tritonclient.grpc.InferRequestedOutput, ("output0", "x_out"))
        self.assertEqual(self.client.output("pair", x, outputs=[own], **double), [2, 4])
        with self.refused("'double' has no output 'x_out'"):
            self.client.output("pair", x, outputs=[foreign], **double)

    def test_a_configuration_that_could_mix_clients_is_refused(self):
        for source, config, message in [
            ("tally", "dynamic_batching {}", "cannot have dynamic_batching"),
            ("rows", "dynamic_batching {} " + parameter("independent_rows", "false"), "remove"),
            ("rows", parameter("independent_rows", "maybe"), "true or false"),
            ("rows", parameter("range.ids", "9"), "the lowest and the highest"),
            ("rows", parameter("range.ids", f"0 {2**64 - 1}"), "within int64"),
            ("rows", parameter("range.x", "0 9"), "needs an integer input"),
            ("mixing", "response_cache {enable: true}", "remove response_cache"),
            ("rows", parameter("range.id", "0 9"), "has the parameter 'range.id'"),
            ("tally", "sequence_batching {oldest {}}", "room for no sequence"),
        ]:
            with self.subTest(config), self.refused(message):
                self.load_as(f"bad_{source}", source, config)

    def test_batches_that_cannot_be_had_are_refused_with_the_cause(self):
        for source, config, message in [
            ("pair", "max_batch_size: 4", "has 2 functions"),
            ("pair", "dynamic_batching {}", "has 2 functions"),
            ("mixing", "max_batch_size: 4 sequence_batching {}", "served to sequences"),
            ("square", "dynamic_batching {}", "'x' .* also has its first axis as a later one"),
            ("ragged", "max_batch_size: 64", r"'output0' .* may be \[4, 2\] or \[16, 1\]"),
            ("rows", f"dynamic_batching {{}} {LISTED_X}", "sets no max_batch_size"),
        ]:
            with self.subTest(config), self.refused(f"asks for batches, but .*{message}"):
                self.load_as(f"bad_{source}", source, config)

    def test_a_promise_that_gives_no_batches_is_logged_with_the_cause(self):
        self.load_as("listed", "rows", LISTED_X)
        for name, cause in [("listed", "lists"), ("square", "later one"), ("ragged", "of a row")]:
            self.assertEqual(self.config(name).max_batch_size, 0)
            self.assertRegex(self.server.log(), f"{name}.reprise: .*batching is off: .*{cause}")
        self.assertEqual(self.client.output("ragged", numpy.ones((4, 3))), [[1, 1]] * 4)

    def test_rows_whose_shape_follows_another_axis_are_batched(self):
        self.assertEqual(self.config("trimmed").max_batch_size, 16)
        self.assertEqual(self.client.output("trimmed", numpy.ones((3, 3))), [[1, 1]] * 3)

    def test_a_refusal_gives_the_rows_that_were_sent(self):
        with self.refused(r"first axis of 3 runs in a batch of 4, where .*\[4, 5\]"):
            self.client.output("trimmed", numpy.ones((3, 5)))
        with self.refused("'x' has no rows"):
            self.client.output("vector", numpy.ones((0, 1)))

    def test_a_range_may_have_spaces_round_it(self):
        self.load_as("spaced", "rows", parameter("range.ids", " 200  300 "))
        with self.refused("must lie in 200..300"):
            self.client.infer("spaced", rows_request(numpy.random.default_rng(0), 1))

    def test_a_damaged_file_is_refused_with_the_cause(self):
        folder = self.repository / "damaged.reprise/1"
        folder.mkdir(parents=True)
        whole = (MODELS / "rows.reprise/1/model.json").read_bytes()
        (folder / "model.json").write_bytes(whole[:99])
        with self.refused("cannot load '.*model.json'"):
            self.client.raw.load_model("damaged.reprise")

    def test_unloading_and_loading_lose_no_accepted_request(self):
        self.load_as("cycled", "rows", "dynamic_batching {max_queue_delay_microseconds: 2000}")
        done = threading.Event()
        answered = [0] * 8

        def send(number):
            client = Client(self.server)
            generator = numpy.random.default_rng(number)
            while not done.is_set():
                inputs = rows_request(generator, 1 + number % 3)
                try:
                    check_rows(inputs, client.infer("cycled", inputs, client_timeout=30))
                    answered[number] += 1
                except InferenceServerException as error:
                    # Only the server's own refusals at the door may fail a request.
                    door = "unknown model|not at ready state|no available version|is stopping"
                    self.assertRegex(str(error), door)

        with ThreadPoolExecutor(8) as pool:
            senders = [pool.submit(send, number) for number in range(8)]
            try:
                for _ in range(5):
                    goal = sum(answered) + 100
                    while sum(answered) < goal and not any(each.done() for each in senders):
                        time.sleep(0.01)
                    self.client.raw.unload_model("cycled.reprise")
                    self.client.raw.load_model("cycled.reprise")
            finally:
                done.set()
        for each in senders:
            each.result()
        self.assertGreaterEqual(sum(answered), 500)


class Fault(ServerTest):
    def test_after_a_fault_no_model_is_ready(self):
        def pick(index):
            inputs = {"x": numpy.float32([5, 6]), "index": numpy.int64([index])}
            return self.client.infer("unchecked", inputs).as_numpy("output0").tolist()

        self.assertEqual(pick(1), [6])
        paths = ["v2/health/ready", "v2/models/unchecked.reprise/ready"]
        paths.append("v2/models/rows.reprise/ready")
        self.assertTrue(all(map(self.server.answers, paths)))
        with self.refused("illegal"):
            pick(2**44)
        time.sleep(0.5)
        self.assertFalse(any(map(self.server.answers, paths)))
        self.assertIn("a kernel has had a fault", self.server.log())


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *(sys.argv[4:] or ["Serving"] + ["Fault"] * (TAG == "gpu"))])
