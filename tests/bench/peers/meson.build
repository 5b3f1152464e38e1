# A module for each peer that is installed; the benchmark says which it had to skip.
peers = {
  'lttng': ['lttng.c', dependency('lttng-ust', required: false)],
  'mmv': ['mmv.c', cc.find_library('pcp_mmv', has_headers: 'pcp/pmapi.h', required: false)],
}
if add_languages('cpp', native: false, required: false)
  peers += {'prometheus': ['prometheus.cpp', dependency('prometheus-cpp-core', required: false)]}
endif

foreach name, peer : peers
  if peer[1].found()
    bench_programs += shared_module(name, peer[0], kwargs: bench_target, dependencies: peer[1])
  endif
endforeach
