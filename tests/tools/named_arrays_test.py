"""Arrays from .npz and safetensors files, their conversions, and state between runs."""

import json
import os
import struct
import unittest
import warnings
import zipfile

import numpy
from copy_files import Parameter
from support import CommandTest

CODES = {"float32": "F32", "float64": "F64", "int32": "I32", "int64": "I64"}


def safetensors(arrays):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, array in arrays.items():
        ends = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": CODES[array.dtype.name], "shape": array.shape}
        header[name]["data_offsets"] = ends
        data += array.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


class NamedArrays(CommandTest):
    arrays = {"x": numpy.float32([1, 2]), "名前": numpy.int32([[3], [4]]), "t": numpy.float32(0.5)}

    def setUp(self):
        super().setUp()
        inputs = [Parameter("x"), Parameter("名前", "int32", (2, 1))]
        self.file = self.copier([*inputs, Parameter("t", shape=(), scalar=True)], ["a", "b", "c"])
        numpy.savez(self.folder / "plain.npz", **self.arrays, unused=numpy.array([{}]))
        numpy.savez_compressed(self.folder / "small.npz", **self.arrays)
        (self.folder / "in.safetensors").write_bytes(safetensors(self.arrays))

    def refuses(self, status, message, *words):
        self.fails(status, message, "run", self.file, *words, "--output-dir", "out")
        self.assertFalse((self.folder / "out").exists())

    def test_each_format_gives_every_input(self):
        for name in ("plain.npz", "small.npz", "in.safetensors"):
            found = self.call(self.file, "--inputs", name)
            for result, expected in zip(found, self.arrays.values(), strict=True):
                self.assert_same(result, numpy.asarray(expected))

    def test_a_flag_for_one_input_comes_first(self):
        found = self.call(self.file, "--inputs", "small.npz", "--input", "t=7")
        self.assertEqual(found[2], 7)

    def test_a_tilde_is_the_home_folder(self):
        home = os.environ | {"HOME": str(self.folder)}
        words = ["~/copy.json", "--inputs=~/small.npz", "--output-dir=~/out"]
        self.assertEqual(self.start("run", *words, env=home).returncode, 0)
        self.assert_same(numpy.load(self.folder / "out/a.npy"), self.arrays["x"])

    def test_wrong_names_are_listed(self):
        numpy.savez(self.folder / "unnamed.npz", self.arrays["x"])
        self.refuses(2, "has the arrays [arr_0], and none is an input", "--inputs", "unnamed.npz")
        numpy.savez(self.folder / "part.npz", x=self.arrays["x"])
        self.refuses(2, "input '名前' is missing", "--inputs", "part.npz")

    def test_damage_is_refused(self):
        for name in ("small.npz", "in.safetensors"):
            whole = (self.folder / name).read_bytes()
            for length in (0, 3, 9, len(whole) // 2, len(whole) - 9):
                (self.folder / "cut").write_bytes(whole[:length])
                self.refuses(1, "cannot read 'cut'", "--inputs", "cut")
        whole = (self.folder / "plain.npz").read_bytes()
        (self.folder / "bit.npz").write_bytes(whole.replace(self.arrays["x"].tobytes(), bytes(8)))
        self.refuses(1, "does not match its checksum", "--inputs", "bit.npz")
        with warnings.catch_warnings(), zipfile.ZipFile(self.folder / "small.npz", "a") as archive:
            warnings.simplefilter("ignore")
            archive.writestr("x.npy", archive.read("x.npy"))
        self.refuses(1, "two arrays named 'x'", "--inputs", "small.npz")

    def test_a_compression_that_numpy_does_not_use_is_named_as_the_cause(self):
        with zipfile.ZipFile(self.folder / "plain.npz") as archive:
            member = archive.read("x.npy")
        for method in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
            with zipfile.ZipFile(self.folder / "other.npz", "w", method) as archive:
                archive.writestr("x.npy", member)
            self.refuses(1, "compressed in a way that NumPy does not use", "--inputs", "other.npz")


class Conversions(CommandTest):
    def run_on(self, array, dtype, *flags):
        file = self.copier([Parameter("x", dtype, array.shape)], ["y"])
        return [file, *self.given({"x": array}), *flags]

    def test_those_that_keep_every_value_need_no_flag(self):
        for values, given, needed in [
            ([0.5, -2, numpy.inf, numpy.nan], "float64", "float16"),
            ([0, 2**31 - 1], "int64", "int32"),
            ([-3, 2**53], "int64", "float64"),
            ([0, 255], "float32", "uint8"),
            ([0, 1], "int64", "bool"),
            ([1.5], "float32", "complex64"),
        ]:
            [found] = self.call(*self.run_on(numpy.array(values, given), needed))
            self.assertEqual(found.dtype, needed)
            numpy.testing.assert_array_equal(found, values)

    def test_the_rest_need_cast_and_then_agree_with_numpy(self):
        for values, given, needed in [
            ([1, 0.1], "float64", "float32"),
            ([1, 1 + 2**-11 + 2**-40], "float64", "float16"),
            ([1, 2**53 + 1], "int64", "float64"),
            ([1, -2.75], "float32", "int8"),
            ([1, 2], "int32", "bool"),
        ]:
            array = numpy.array(values, given)
            words = self.run_on(array, needed)
            self.fails(2, "would change element 1; add --cast", "run", *words, "--output-dir", "o")
            [found] = self.call(*words, "--cast")
            self.assert_same(found, array.astype(needed))

    def test_a_value_out_of_range_is_refused_even_with_cast(self):
        for value, needed in [(2**31, "int32"), (-1, "uint8"), (1e300, "float32")]:
            words = self.run_on(numpy.array([value]), needed, "--cast")
            self.fails(2, "out of that range", "run", *words, "--output-dir", "out")
        words = self.run_on(numpy.array([numpy.nan]), "int32", "--cast")
        self.fails(2, "out of that range", "run", *words, "--output-dir", "out")


class State(CommandTest):
    def setUp(self):
        super().setUp()
        self.copy_fixtures()

    def entry(self, name, x, *flags):
        return ["bundle_cpu.json", "--entry", name, *self.given({"x": numpy.float32(x)}), *flags]

    def test_state_goes_from_run_to_run_in_either_format(self):
        totals = []
        for name in ("state.npz", "state.safetensors"):
            self.call(*self.entry("feed", [0, 0], "--state-out", name))
            for _ in range(2):
                self.call(*self.entry("feed", [1, 1], "--state-in", name, "--state-out", name))
            self.call(*self.entry("feed", [0, 0], "--state-in", name, "--state-out", "last.npz"))
            totals.append(numpy.load(self.folder / "last.npz")["total"])
        self.call(*self.entry("feed", [2, 2], "--state-out", "once.npz"))
        self.call(*self.entry("feed", [0, 0], "--state-out", "none.npz"))
        for total in totals:
            self.assert_same(total, numpy.load(self.folder / "once.npz")["total"])
        self.assertTrue((totals[0] != numpy.load(self.folder / "none.npz")["total"]).all())

    def test_a_function_that_only_reads_the_state_sees_it(self):
        results = []
        for total in ([0, 0], [100, 200]):
            numpy.savez(self.folder / "state.npz", total=total)
            results += self.call(*self.entry("read", [0, 0], "--state-in", "state.npz"))
        self.assertTrue((results[1] > results[0]).all())

    def test_state_that_does_not_fit_is_refused_and_no_file_is_lost(self):
        def refuses(message, *flags):
            self.fails(2, message, "run", *self.entry("feed", [1, 1], *flags), "--output-dir", "o")

        for message, arrays in [
            ("lacks the state 'total'", {}),
            ("has 'other'", {"total": [1, 2], "other": [1]}),
            ("of shape [3]", {"total": [1, 2, 3]}),
            ("add --cast", {"total": [0.1, 0.2]}),
        ]:
            numpy.savez(self.folder / "state.npz", **arrays)
            before = (self.folder / "state.npz").read_bytes()
            refuses(message, "--state-in", "state.npz", "--state-out", "state.npz")
            self.assertEqual((self.folder / "state.npz").read_bytes(), before)
        refuses(".npz", "--state-out", "bundle_cpu.json")


if __name__ == "__main__":
    unittest.main()
