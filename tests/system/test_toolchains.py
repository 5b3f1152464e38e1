"""Instrumented programs from each compiler, in C and C++, and 32 bits wide."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import features
import harness

PROGRAMS = harness.SOURCE / "tests/system/programs"
LIBRARY = harness.BUILD / "libctl/event"
INCLUDES = [f"-I{harness.SOURCE}", f"-I{harness.SOURCE}/libctl/include"]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]


class Compilers(harness.TallyTest):
    def run_built(self, compiler, flags, library_source, *program_sources):
        """Builds a program and its shared object, runs them, and counts every event."""
        def compile_one(source):
            output = f"{Path(source).stem}.o"
            self.execute(compiler, *flags, *STRICT, *INCLUDES, "-fPIC", "-ffunction-sections",
                         "-c", "-o", output, PROGRAMS / source)
            return output

        def link(*arguments):
            # With the compiler whose sanitizer the library was built for.
            self.execute("c++", *harness.SANITIZER_FLAGS, "-Wl,--gc-sections", *arguments,
                         f"-L{LIBRARY}", f"-Wl,-rpath,{LIBRARY}", "-ltally")

        link("-shared", "-o", "library.so", compile_one(library_source))
        link("-o", "program", *map(compile_one, program_sources), self.dir / "library.so")
        self.session()
        self.count("{event_name}", "*")
        self.count("lambda", "cxx:lambda", "--by=text")
        self.count("outer", "cxx:outer", "--amount=n")
        self.execute(self.dir / "program")
        return self.totals()

    def check_c(self, compiler, *flags):
        self.assertEqual(self.run_built(compiler, flags, "plugin.c", "linked.c"), {
            "program:constructor": 1, "program:main": 1, "program:atexit": 1,
            "program:destructor": 1, "plugin:load": 1, "plugin:work": 2, "plugin:unload": 1})

    def check_cxx(self, compiler, *flags):
        sources = ["cxx/library.cpp", "cxx/main.cpp", "cxx/second.cpp"]
        self.assertEqual(self.run_built(compiler, flags, *sources), {
            "cxx:inline_function": 3, "cxx:function_template": 6, "cxx:constructor": 4,
            "cxx:destructor": 4, "cxx:lambda": 1, f'lambda{{text="{"x" * 40}"}}': 1,
            "cxx:outer": 1, "cxx:inner": 1, "outer": 2})

    @harness.needs("gcc", "c++")
    def test_c_from_gcc_counts_from_its_constructors_to_its_destructors(self):
        self.check_c("gcc", "-std=c99", "-O0")

    @harness.needs("clang", "c++")
    def test_c_from_clang_counts_from_its_constructors_to_its_destructors(self):
        self.check_c("clang", "-std=c11", "-O2")

    # Without inlining, the linkers have copies of each function to discard.
    @harness.needs("g++")
    def test_inline_functions_and_templates_from_gcc_count_once(self):
        self.check_cxx("g++", "-std=c++11", "-O2", "-fno-inline")

    @harness.needs("clang++", "c++")
    def test_inline_functions_and_templates_from_clang_count_once(self):
        self.check_cxx("clang++", "-std=c++14", "-O0")

    @harness.needs("gcc")
    @features.needs(features.fixed_addresses)
    @unittest.skipIf(harness.SANITIZERS, "sanitizers do not mix")
    def test_the_thread_sanitizer_of_a_program_finds_no_race(self):
        self.execute("gcc", "-fsanitize=thread", "-D_GNU_SOURCE", *INCLUDES, "-o", "watched",
                     PROGRAMS / "workload.c", *PROGRAMS.glob("steps-*.c"),
                     f"-L{LIBRARY}", f"-Wl,-rpath,{LIBRARY}", "-ltally")
        self.count_pings()
        self.count("late", "app:item", rule=["--filter=n > 1"])
        # gcc 12's cannot lay out its memory if addresses are as random as newer kernels make them.
        self.execute("setarch", "-R", self.dir / "watched",
                     "threads", 4, "both", "both", "item", 5, "attach", "ping", 10)
        self.assertEqual(self.totals(), {"pings": 40, "late": 12})


class ThirtyTwoBits(harness.TallyTest):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="tally-test-")))
        environment = {"PATH": os.environ["PATH"], "CC": "gcc -m32"}

        def run(*argv, **options):
            return subprocess.run(argv, cwd=folder, env=environment, text=True,
                                  stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)

        probe = run("sh", "-c", "$CC -xc - && ./a.out",
                    input="#include <errno.h>\nint main(void) { return 0; }")
        if probe.returncode:
            raise unittest.SkipTest("needs gcc-multilib")
        library = folder / "build/libctl/event"
        for argv in (["meson", "setup", "build", harness.SOURCE, "-Dlibrary_only=true",
                      "-Dwerror=true", "-Doptimization=1", "-Ddebug=false"],
                     ["ninja", "-C", "build"],
                     ["gcc", "-m32", "-O1", "-D_GNU_SOURCE", *INCLUDES, "-o", "workload32",
                      PROGRAMS / "workload.c", *PROGRAMS.glob("steps-*.c"),
                      f"-L{library}", f"-Wl,-rpath,{library}", "-ltally"]):
            result = run(*argv)
            if result.returncode:
                raise AssertionError(result.stdout)
        cls.narrow = folder / "workload32"

    def groups_of(self, value_type):
        self.session(f"--value-type={value_type}")
        self.count("pings", "app:ping")
        apps = {self.launch("attach"): 200_000, self.launch("attach", program=self.narrow): 30_000}
        for app, pings in apps.items():
            app.begin("threads", 2, "ping", pings)
        for app in apps:
            app.wait()
        return self.sql("SELECT value_type, SUM(value) FROM vmap WHERE group_type != 'shared' "
                        "GROUP BY 1 ORDER BY 1")

    def test_a_32_bit_channel_has_one_group_for_both(self):
        self.assertEqual(self.groups_of("signed-int-32"), [("signed-int-32", 460_000)])
        self.assertEqual(self.sql("SELECT COUNT(*) FROM groups WHERE type != 'shared'"), [(1,)])

    def test_a_64_bit_channel_reports_what_it_cannot_count(self):
        self.assertEqual(self.groups_of("signed-int-64"), [("signed-int-64", 400_000)])
        self.assertEqual(self.drops(), {"narrow-process": 60_000})
        self.assertIn("32-bit", self.ctl("explain"))

    def test_a_widest_channel_has_a_group_for_each(self):
        self.assertEqual(self.groups_of("signed-int-max"),
                         [("signed-int-32", 60_000), ("signed-int-64", 400_000)])

    def test_both_widths_filter_and_make_keys_alike(self):
        self.session("--value-type=signed-int-32")
        self.count("k", "app:sample", "--by=text", "--by=u", "--histogram=s",
                   rule=["--filter=u > 0x100000000 && d < 1.5"])
        for program in ("workload", self.narrow):
            self.launch("sample", 1, 3, 2**40, 1, "a", "sample", 1, 3, 5, 1, "a", program=program)
        series = f'k{{text="a",u="{2**40}"}}'
        self.assertEqual(self.totals(),
                         {f"{series}[3..4]": 2, f"{series}[count]": 2, f"{series}[sum]": 6})
