#pragma once

#include "harness/tests/sandbox.h"

namespace kerf::harness {

// A repository with one suite of benchmarks. Each file under cases/ is one, and sets what its kernel and its time are.
class FakeCompiler : public Sandbox {
 protected:
  void start(const std::map<std::string, std::string>& cases, const std::string& settings = "") const {
    configure(settings);
    write("bench.sh", kProgram);
    for (const auto& [name, body] : cases) write("cases/" + name, body);
    commit();
  }

  void configure(const std::string& settings) const {
    write("kerf.toml", R"(build = 'echo "$KERF_BUILD" >>"$TOP/builds"; test ! -e broken')"
                       "\nprofiles = true\nrepeats = 1\n" +
                           settings + "\n[[suite]]\nname = 'bench'\nkind = 'gbench'\ncommand = 'sh bench.sh'\n");
  }

  Result call(const std::string& arguments) const { return run("\"$KERF\" " + arguments); }

 private:
  static constexpr const char* kProgram = R"sh(
names=$(find cases -type f | cut -c7- | sort -r)
if [ "$1" = --benchmark_list_tests=true ]; then echo "$names"; exit; fi
record() { printf '{"format": 1, %s}\n' "$1" >>"$KERF_RECORD"; }
kernel() {
  record '"event": "kernel", "name": "k", "scheduler": "pointwise", "language": "'$language'", "compiler": "/bin/sh",'\
'"toolkit": "'${TOOLKIT:-v1}'", "source": "extern \"C\" void k(int* '$pointer') { *'$pointer' = '$value'; }",'\
'"decisions": [{"name": "vector width", "value": '$width'}, {"name": "index", "value": "i32"}],'\
'"launch": {"grid": [4, 2, 1], "block": ['$block', 1, 1], "shared_bytes": '$shared'}'
}
reset() { value=1 pointer=p width=8 block=128 shared=0 language=cpp time=100 source=estimated outcome=passed; }
filter=${3#--benchmark_filter=}
[ ! -e prologue ] || { reset; . ./prologue; kernel; }
for name in $(echo "$names" | grep -E "${filter:-.}"); do
  record '"event": "begin", "case": "'$name'"'
  reset; . "./cases/$name"; kernel
  [ $KERF_MODE != profile ] || record '"event": "profile", "time_us": '$time', "time_source": "'$source'"'
  record '"event": "end", "case": "'$name'", "outcome": "'$outcome'", "message": "out of memory"'
done
)sh";
};

}  // namespace kerf::harness
