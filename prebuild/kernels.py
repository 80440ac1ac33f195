"""Write machine code for the kernels that `jobs` call: python prebuild/kernels.py FOLDER [JOB...]

Each instruction set that this processor has gets a process, in which Numba compiles for that set.
A kernel is written as soon as it is compiled, so whatever is ready at the deadline is kept.
"""

import contextlib
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import llvmlite.binding as llvm
from llvmlite import ir

from margent._native import jit, prebuilt

SECONDS = float(os.environ.get("MARGENT_BUILD_SECONDS", 65))
_WORD = ir.IntType(64)
_RESULTS = {"int64": "q", "uint64": "Q", "int32": "i4x", "float64": "d", "bool": "?7x"}
# Where an array's object has its data, its shape and its strides, in words after Python's header.
_DATA, _SHAPE, _STRIDES = 0, 2, 3


def entry_module(compiled, name):
    """A function that calls the kernel with arguments as `prebuilt.flatten` lists them."""
    from numba import types
    from numba.core import cgutils
    from numba.np import arrayobj

    context, module = compiled.target_context, ir.Module()
    words = _WORD.as_pointer()
    entry = ir.Function(module, ir.FunctionType(ir.IntType(32), [words, words]), name)
    builder, slots = ir.IRBuilder(entry.append_basic_block()), iter(range(1 << 20))

    def read(base, index, kind=_WORD):
        return builder.load(builder.bitcast(builder.gep(base, [_WORD(index)]), kind.as_pointer()))

    def array(kind):
        head, made = object.__basicsize__ // 8, context.make_array(kind)(context, builder)
        thing = read(entry.args[0], next(slots), words)
        shape, strides = (
            [read(read(thing, head + field, words), axis) for axis in range(kind.ndim)]
            for field in (_SHAPE, _STRIDES)
        )
        data = read(thing, head + _DATA, made.data.type)
        size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
        arrayobj.populate_array(made, data, shape, strides, _WORD(size), None)
        return made._getvalue()

    def value(kind):
        if isinstance(kind, types.Array):
            return array(kind)
        if isinstance(kind, types.BaseTuple):
            return context.make_tuple(builder, kind, [value(member) for member in kind])
        if kind == types.none:
            return context.get_dummy_value()
        model = context.data_model_manager[kind]
        return model.from_data(builder, read(entry.args[0], next(slots), model.get_data_type()))

    signature = compiled.signature
    kernel = context.declare_function(module, compiled.fndesc)
    arguments = [value(kind) for kind in signature.args]
    status, result = context.call_conv.call_function(
        builder, kernel, signature.return_type, signature.args, arguments
    )
    kinds, results = [signature.return_type], [result]
    if signature.return_type == types.none:
        kinds, results = [], []
    elif isinstance(signature.return_type, types.BaseTuple):
        kinds, results = list(signature.return_type), cgutils.unpack_tuple(builder, result)
    for index, (kind, result) in enumerate(zip(kinds, results, strict=True)):
        result = context.data_model_manager[kind].as_data(builder, result)
        place = builder.gep(entry.args[1], [_WORD(index)])
        builder.store(result, builder.bitcast(place, result.type.as_pointer()))
    builder.ret(builder.zext(status.is_error, ir.IntType(32)))
    return module, "=" + "".join(_RESULTS[str(types.unliteral(kind))] for kind in kinds)


def entry_contents(compiled, key, machine):
    """What `prebuilt.load` reads."""
    name = "margent_" + hashlib.sha256(key.encode()).hexdigest()[:16]
    module = llvm.parse_assembly(compiled.library.get_llvm_str())
    entry, results = entry_module(compiled, name)
    entry.triple, entry.data_layout = module.triple, module.data_layout
    module.link_in(llvm.parse_assembly(str(entry)))
    for thing in [*module.functions, *module.global_variables]:
        if not thing.is_declaration and thing.name != name and not thing.name.startswith("llvm."):
            thing.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    declared = (x.name for x in [*module.functions, *module.global_variables] if x.is_declaration)
    header = {
        "name": name,
        "results": results,
        "needs": [symbol for symbol in declared if not symbol.startswith("llvm.")],
    }
    return json.dumps(header).encode() + b"\n" + machine.emit_object(module)


def record(folder, instruction_set, names):
    """Run the jobs, and write each kernel when it is first called."""
    import jobs
    from numba.core.registry import cpu_target

    entries = prebuilt.entries_for(folder, llvm.get_process_triple(), instruction_set)
    machine, written = cpu_target.target_context.codegen()._tm, set()

    def call(kernel, *arguments):
        result = kernel.compiled(*arguments)
        key = prebuilt.key_of(kernel.py_func, prebuilt.flatten(arguments, []))
        if key and key not in written:
            written.add(key)
            compiled = kernel.compiled.overloads[
                tuple(map(kernel.compiled.typeof_pyval, arguments))
            ]
            if not compiled.library.has_dynamic_globals:
                entries.write(key[0], entry_contents(compiled, key[0], machine))
        return result

    jit._Kernel.__call__ = call
    jobs.run(names or jobs.JOBS)


def main(folder, *jobs):
    names = prebuilt.instruction_sets(llvm.get_process_triple(), llvm.get_host_cpu_features())
    deadline, processes = time.monotonic() + SECONDS, {}
    others = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    with tempfile.TemporaryDirectory() as cache:
        for name in names:
            features = ",".join(f"+{feature}" for feature in prebuilt.INSTRUCTION_SETS[name])
            settings = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
            processes[name] = subprocess.Popen(
                [sys.executable, __file__, "--record", folder, name, *jobs],
                env=others | settings | {"NUMBA_CACHE_DIR": cache},
            )
        for process in processes.values():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
            process.kill()
            process.wait()
    for draft in Path(folder).rglob("*.draft"):
        draft.unlink()
    for name, process in processes.items():
        count = sum(path.is_file() for path in Path(folder, name).rglob("*"))
        print(f"{name}: {count} kernels{', and not all' * bool(process.returncode)}")


if __name__ == "__main__":
    if sys.argv[1] == "--record":
        record(Path(sys.argv[2]), sys.argv[3], sys.argv[4:])
    else:
        main(*sys.argv[1:])
