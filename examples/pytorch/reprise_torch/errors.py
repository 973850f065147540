"""The exporter's exception, and reprise's messages in the words of a Python user."""

import re


class RepriseError(RuntimeError):
    """The function cannot be saved faithfully. The message says why, and what to change."""


_UNSEEN = (
    "The exporter does not see the tensors that a C++ extension uses, or the values and indices "
    "of a sparse tensor, so list those in weights= or state="
)

# Each pattern matches advice for a C++ user.
_ADVICE = {
    r"; borrow the parts that are in use.*": f". {_UNSEEN}",
    r"; declare it in the options' state.*": "; list it in state=",
    r"; declare that with InputInfo::in_place.*": "; list it in in_place=, or write to a copy",
    r"; return it, or make it outside, .*": (
        "; return it, or make it beforehand, list it in state= and update it in place"
    ),
    r"; use Tensor::from_host .*": "; move the data to the GPU before the export",
    r"; keep it on the device, or draw with uniform or normal": "; keep it in a tensor in state=",
    r", as that of cuRAND's generators does": "",
    r"set the options' tolerance": "pass tolerance=",
    r"compile with a tolerance": "pass tolerance=",
    r"launch on current_stream\(\)": "launch on torch.cuda.current_stream()",
    r"; declare (a view of )?it as uint64 .*": "; if it is data, list a view of it as torch.int8",
    r"set SaveOptions::(\w+)": r"pass \1=True",
    r"turn SaveOptions::(\w+) off": r"pass \1=False",
}


def reworded(message: str) -> RepriseError:
    """The error for a message from the library."""
    for pattern, advice in _ADVICE.items():
        message = re.sub(pattern, advice, message)
    return RepriseError(message)
