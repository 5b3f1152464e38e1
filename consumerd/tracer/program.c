#include "consumerd/tracer/program.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/scoped.h"
#include "base/text.h"
#include "consumerd/bpf/maps.h"
#include "consumerd/emit/steps.h"

/* The helpers that read memory are only for programs under a licence that the GPL can take. */
#define LICENCE "Dual MIT/GPL"

#define LOG_SIZE 4096

/* The verifier's log at this level has no instructions: only its complaint, and its figures. */
#define LOG_BRIEFLY 4

static int refuse_size(struct fault *fault)
{
	return fault_set(fault, -E2BIG,
			 "the rules for this event are too many or too complex for the kernel's "
			 "verifier (simplify the filters, or spread the triggers over channels)");
}

static int explain_refusal(int err, char *log, struct fault *fault)
{
	if (err == -E2BIG || err == -ERANGE || strstr(log, "too complex"))
		return refuse_size(fault);
	log[strcspn(log, "\n")] = '\0';
	if (!*log || starts_with(log, "verification time"))
		return fault_from_call(fault, err, "load a BPF program");
	return fault_set(fault, err,
			 "the kernel's verifier refused a program: %s (this takes Linux 5.15 or "
			 "later, not locked down, and CAP_BPF and CAP_PERFMON)",
			 log);
}

int program_load(struct code *code, struct program_kind kind, struct fault *fault)
{
	char log[LOG_SIZE] = "";
	int err = code_finish(code);

	if (err == -E2BIG)
		return refuse_size(fault);
	if (err)
		return err == -EOPNOTSUPP ? err : fault_from_call(fault, err, "make a BPF program");

	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = kind.attach_type,
		    .attach_btf_id = kind.hook, .log_level = LOG_BRIEFLY, .log_buf = log,
		    .log_size = sizeof(log));
	int program = bpf_prog_load(kind.type, kind.name, LICENCE, code->instructions, code->count,
				    &options);

	return program < 0 ? explain_refusal(program, log, fault) : program;
}

int program_load_counting(struct code *code, const struct automata *automata,
			  enum bpf_prog_type type, struct fault *fault)
{
	AUTO_CLOSE int map = -1;

	if (automata->row_count) {
		map = map_new_constant("tally_patterns", automata->rows,
				       automata->row_count * sizeof(*automata->rows), 1);
		if (map < 0)
			return map == -E2BIG ? refuse_size(fault)
					     : fault_from_call(fault, map, "create a BPF map");
		code_replace_map(code, STAND_IN_AUTOMATA, map);
	}
	return program_load(code, (struct program_kind){ .type = type, .name = "tally_count" },
			    fault);
}

int program_for_event(const struct workshop *shop, const struct kernel_event *event,
		      const Tracer__Binding *binding, enum bpf_prog_type type)
{
	__attribute__((cleanup(automata_release))) struct automata automata = { 0 };
	AUTO_CODE body = { 0 };
	AUTO_CODE code = { 0 };
	struct emitter emitter = {
		.shop = shop, .code = &body, .automata = &automata, .event = event
	};

	code_fail(&code, emit_event(&emitter, binding, &(uint64_t){ 0 }));
	code_op(&code, BPF_MOV, CONTEXT, R1);
	code_append(&code, &body);
	return program_load_counting(&code, &automata, type, shop->fault);
}

int program_dispatcher(int jumps, uint32_t index, enum bpf_prog_type type, struct fault *fault)
{
	AUTO_CODE code = { 0 };

	code_map(&code, R2, jumps);
	code_set(&code, R3, index);
	code_call(&code, BPF_FUNC_tail_call);
	code_return(&code, RETURN_VALUE);
	return program_load(&code, (struct program_kind){ .type = type, .name = "tally_dispatch" },
			    fault);
}

int program_idle(enum bpf_prog_type type, struct fault *fault)
{
	AUTO_CODE code = { 0 };

	code_return(&code, RETURN_VALUE);
	return program_load(&code, (struct program_kind){ .type = type, .name = "tally_idle" },
			    fault);
}
