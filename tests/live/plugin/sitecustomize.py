"""Python runs this at the start of each of vLLM's processes. It stands in for libraries that go unused."""

import importlib.abc
import importlib.util
import sys
import types

UNUSED = ("compressed_tensors", "cv2", "depyf", "llguidance", "lmformatenforcer", "mistral_common", "numba",
          "outlines_core", "xgrammar")


def name_platform():
    return "no_gpu_platform.NoGpuPlatform"


class Hollow(type):
    """A class that has every public attribute, and can be a base, an annotation or a decorator."""

    def __getattr__(cls, name):
        if name.startswith(("_", "model_")):
            raise AttributeError(name)
        return Hollow(name, (), {})

    def __call__(cls, *arguments, **_):
        return arguments[0] if len(arguments) == 1 and callable(arguments[0]) else lambda function: function


class HollowModule(types.ModuleType):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, Hollow(name, (), {}))


class HollowImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, *_):
        return importlib.util.spec_from_loader(name, self, is_package=True) if name.split(".")[0] in UNUSED else None

    def create_module(self, spec):
        return HollowModule(spec.name)

    def exec_module(self, module):
        pass


sys.meta_path.append(HollowImporter())
