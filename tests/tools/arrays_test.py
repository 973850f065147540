"""`run` on .npy files as NumPy writes them, and on files that are no such thing."""

import io
import itertools
import pickle
import unittest

import numpy

from copy_files import Parameter
from support import CommandTest

TYPES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
SHAPES = [(), (0,), (5,), (2, 0, 3), (2, 3), (3, 1, 4, 2), (2, 1, 2, 1, 2, 1, 2, 3)]


def noise(dtype: str, shape: tuple[int, ...]) -> numpy.ndarray:
    count = int(numpy.prod(shape))
    generator = numpy.random.default_rng(count)
    if dtype == "bool":
        return (generator.random(count) < 0.5).reshape(shape)
    data = generator.bytes(count * numpy.dtype(dtype).itemsize)
    return numpy.frombuffer(data, dtype).reshape(shape)


def npy(array: object, version: tuple[int, int] | None = None) -> bytes:
    file = io.BytesIO()
    numpy.lib.format.write_array(file, numpy.asarray(array), version)
    return file.getvalue()


def with_header(header: str, data: bytes = bytes(8)) -> bytes:
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + data


class Arrays(CommandTest):
    def copied(self, files: list[bytes], inputs: list[Parameter]) -> list[numpy.ndarray]:
        words = []
        for parameter, contents in zip(inputs, files):
            (self.folder / parameter.name).write_bytes(contents)
            words += ["--input", f"{parameter.name}={parameter.name}"]
        results = self.call(self.copier(inputs, [p.name for p in inputs]), *words)
        self.assertEqual(len(results), len(inputs))
        return results

    def test_every_type_shape_order_and_version_arrives_unchanged(self) -> None:
        arrays = [noise(*each) for each in itertools.product(TYPES, SHAPES)]
        inputs = [Parameter(f"x{i}", a.dtype.name, a.shape) for i, a in enumerate(arrays)]
        for order, endian, version in zip("CCFF", "<><>", (1, 2, 3, 1)):
            with self.subTest(order=order, endian=endian, version=version):
                stored = [a.astype(a.dtype.newbyteorder(endian), order=order) for a in arrays]
                results = self.copied([npy(a, (version, 0)) for a in stored], inputs)
                for found, expected in zip(results, arrays):
                    self.assert_same(found, expected)

    def test_headers_of_other_writers_are_read(self) -> None:
        data = numpy.float32([1, 2])
        headers = [
            "{'descr': '<f4', 'fortran_order': False, 'shape': (2L,), }   \n",
            '{"shape":(2,),"fortran_order":True,"descr":"=f4"}',
            "{ 'descr' : 'f4' ,\r\n'fortran_order' : False , 'shape' : ( 2 , ) }",
        ]
        files = [with_header(header, data.tobytes()) for header in headers]
        for found in self.copied(files, [Parameter(name) for name in "abc"]):
            self.assert_same(found, data)

    def test_any_byte_but_zero_is_true(self) -> None:
        file = npy(numpy.uint8([0, 255]).view(bool))
        [found] = self.copied([file], [Parameter("x", "bool")])
        self.assert_same(found, numpy.array([False, True]))

    def test_bfloat16_is_read_from_float32_or_raw_bits_and_written_as_float32(self) -> None:
        ties = numpy.float32([1 + 2**-8, 1 + 3 * 2**-8])
        bits = numpy.uint16([0x3F80, 0xC020]).view("V2")
        inputs = [Parameter(name, "bfloat16") for name in "ab"]
        rounded, widened = self.copied([npy(ties), npy(bits)], inputs)
        self.assert_same(rounded, numpy.float32([1, 1 + 2**-6]))
        self.assert_same(widened, numpy.float32([1, -2.5]))

    def test_small_floats_are_bytes_in_a_field_with_their_name(self) -> None:
        names = ["float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "float4_e2m1fn_x2"]
        bits = numpy.arange(256, dtype="u1").reshape(8, 32)
        arrays = [bits.view([(name, "u1")]) for name in names]
        inputs = [Parameter(name, name, bits.shape) for name in names]
        results = self.copied([npy(numpy.asfortranarray(a)) for a in arrays], inputs)
        for found, expected in zip(results, arrays):
            self.assert_same(found, expected)

    def test_small_floats_with_no_name_or_another_are_refused(self) -> None:
        for code in ("<V1", "<f1"):  # as NumPy saves those of ml_dtypes
            header = f"{{'descr': '{code}', 'fortran_order': False, 'shape': (8,)}}"
            self.refuses(1, "TYPE is one of 'float8_e4m3fn', 'float8_e5m2'", with_header(header))
        self.refuses(2, "holds float8_e5m2", npy(numpy.zeros(2, [("float8_e5m2", "u1")])))
        self.refuses(1, "structured array", npy(numpy.zeros(2, [("float8_e5m2", "u2")])))
        self.refuses(1, "structured array", npy(numpy.zeros(2, [("int8", "u1")])))
        two_fields = [("float8_e5m2", "u1"), ("more", "u1")]
        self.refuses(1, "structured array", npy(numpy.zeros(2, two_fields)))
        (self.folder / "x.npy").write_bytes(npy(numpy.uint8([1, 2])))
        file = self.copier([Parameter("x", "float8_e5m2")], ["y"])
        words = ["run", file, "--input", "x=x.npy", "--output-dir", "out"]
        self.fails(2, "array.view([('float8_e5m2', 'u1')])", *words)

    def test_scalars_keep_their_values(self) -> None:
        values = {"bool": True, "int8": -128, "int64": -(2**63), "uint64": 2**64 - 1}
        values |= {"float16": -0.5, "float32": numpy.inf, "float64": 0.1}
        file = self.copier([Parameter(t, t, (), scalar=True) for t in values], list(values))
        results = self.call(file, *self.given(values))
        for found, (dtype, value) in zip(results, values.items(), strict=True):
            self.assert_same(found, numpy.array(value, dtype))

    def test_a_scalar_that_does_not_fit_is_misuse(self) -> None:
        bad = {"bool": ["2", "yes"], "uint8": ["256", "-1", "1.0", "0x1", ""]}
        bad |= {"float16": ["70000"], "float32": ["1e39", "0,5", "t.npy", "+-1"]}
        for dtype, words in bad.items():
            file = self.copier([Parameter("t", dtype, (), scalar=True)], ["y"])
            for word in words:
                flags = ["--input", f"t={word}", "--output-dir", "out"]
                self.fails(2, f"'{word}' is no {dtype}", "run", file, *flags)

    def refuses(self, status: int, message: str, contents: bytes) -> None:
        (self.folder / "x.npy").write_bytes(contents)
        file = self.copier([Parameter("x")], ["y"])
        self.fails(status, message, "run", file, "--input", "x=x.npy", "--output-dir", "out")
        self.assertFalse((self.folder / "out").exists())

    def test_another_type_or_shape_is_misuse(self) -> None:
        self.refuses(2, "holds float64, but must be float32", npy([1.0, 0.1]))
        self.refuses(2, "has shape [1, 2], but must be float32[2]", npy(numpy.float32([[1, 2]])))

    def test_other_formats_are_named(self) -> None:
        archive = io.BytesIO()
        numpy.savez(archive, x=numpy.float32([1, 2]))
        self.refuses(1, ".npz", archive.getvalue())
        self.refuses(1, "it is a pickle", pickle.dumps([1, 2]))
        self.refuses(1, "pickled Python objects", npy([{}, {}]))
        self.refuses(1, "structured array", npy(numpy.zeros(2, [("é", "f4")])))
        self.refuses(1, "'<U1'", npy(["a", "b"]))
        self.refuses(1, "'<M8[s]'", npy(numpy.zeros(2, "M8[s]")))
        self.refuses(1, "more than 8 axes", npy(numpy.zeros([1] * 9)))
        self.refuses(1, "not a .npy file", b"1,2\n")

    def test_damage_is_refused(self) -> None:
        whole = npy(numpy.float32([1, 2]))
        for length in [*range(13), 127, 128, len(whole) - 1]:
            self.refuses(1, "cannot read input 'x' from 'x.npy'", whole[:length])
        self.refuses(1, "one array in each file", whole + whole)
        self.refuses(1, "version 4.0", whole.replace(b"NUMPY\1", b"NUMPY\4"))
        self.refuses(1, "cut short", b"\x93NUMPY\2\0\xff\xff\xff\xff" + whole[10:])
        start = "{'descr': '<f4', 'fortran_order': True, 'shape': "
        for shape in ["(-2,)", f"({2**62}, 4)", f"({2**70},)", "(2.0,)", "(2", "2", "(2,)} x"]:
            self.refuses(1, "header is damaged", with_header(start + shape + "}"))
        self.refuses(1, "cut short", with_header(start + f"({2**50},)}}"))
        self.refuses(1, "repeated key", with_header(start + "(2,), 'shape': (2,)}"))
        self.refuses(1, "lacks", with_header("{}"))


if __name__ == "__main__":
    unittest.main()
