#include "consumerd/emit/key.h"

#include <sys/param.h>

#include "consumerd/emit/fetch.h"

#define NULL_TEXT "(null)"

static Tracer__Form form_of(const struct operand *operand)
{
	if (operand->type == FIELD_STRING)
		return TRACER__FORM__FORM_STRING;
	if (operand->recipe && operand->recipe->type == RECIPE_SYSCALL_ERRNO)
		return TRACER__FORM__FORM_ERRNO;
	return operand->type == FIELD_UNSIGNED ? TRACER__FORM__FORM_UNSIGNED
					       : TRACER__FORM__FORM_SIGNED;
}

static enum record_kind kind_of(const Tracer__Step *step)
{
	if (step->histogram)
		return RECORD_BUCKET;
	return *step->amount_field || step->amount != 1 ? RECORD_AMOUNT : RECORD_EVENTS;
}

static int add_schema(struct schemas *schemas, const struct bound_step *bound, uint64_t *id)
{
	const Tracer__Step *step = bound->step;
	Tracer__Label labels[LIMIT_LABELS];
	Tracer__Label *pointers[LIMIT_LABELS];
	Tracer__Schema schema = TRACER__SCHEMA__INIT;

	schema.kind = kind_of(step);
	schema.planned_as = step->schema;
	schema.name = step->name;
	schema.buckets = step->buckets;
	schema.n_buckets = step->n_buckets;
	schema.can_fall = *step->amount_field ? !amount_is_unsigned(bound) : step->amount < 0;
	schema.labels = pointers;
	schema.n_labels = step->n_labels;
	for (size_t i = 0; i < step->n_labels; i++) {
		const struct operand *operand = &bound->labels[i];

		tracer__label__init(&labels[i]);
		labels[i].name = (char *)field_label(step->labels[i]);
		labels[i].form = form_of(operand);
		labels[i].width =
			operand->type == FIELD_STRING ? roundup(operand_text_size(operand), 8) : 8;
		pointers[i] = &labels[i];
	}
	if (!schema_is_narrow(&schema))
		for (size_t i = 0; i < step->n_labels; i++)
			if (labels[i].form == TRACER__FORM__FORM_STRING)
				labels[i].width = 0;
	return schemas_add(schemas, &schema, id);
}

static struct buffer identity_of(const Tracer__Schema *schema, uint32_t offset)
{
	if (schema_is_narrow(schema))
		return (struct buffer){ .base = FRAME, .offset = AT_IDENTITY + (int32_t)offset };
	return (struct buffer){ .base = SCRATCH,
				.offset = (int32_t)(offsetof(struct scratch, identity) + offset) };
}

static uint32_t identity_size(const Tracer__Schema *schema)
{
	return schema_is_narrow(schema) ? NARROW_IDENTITY_SIZE : WIDE_IDENTITY_SIZE;
}

static void store_word(struct code *code, const Tracer__Schema *schema, uint32_t offset)
{
	struct buffer place = identity_of(schema, offset);

	code_store(code, 8, place.base, place.offset, R0);
}

/* R0 = the bucket of R1. Above 1, that goes by the highest bit of one less. */
static void find_power_bucket(struct code *code)
{
	label_t done = code_label(code);

	code_set(code, R0, 0);
	code_if_number(code, BPF_JSLT, R1, 0, done);
	code_address(code, R0, R1, 1);
	code_if_number(code, BPF_JLE, R1, 1, done);
	code_op_number(code, BPF_SUB, R1, 1);
	code_set(code, R0, FIRST_POWER_BUCKET);
	for (int32_t shift = 32; shift; shift /= 2) {
		code_op(code, BPF_MOV, R2, R1);
		code_op_number(code, BPF_RSH, R2, shift);
		code_op_number(code, BPF_NEG, R2, 0);
		code_op_number(code, BPF_RSH, R2, 63);
		code_op_number(code, BPF_MUL, R2, shift);
		code_op(code, BPF_RSH, R1, R2);
		code_op(code, BPF_ADD, R0, R2);
	}
	code_place(code, done);
}

static void find_listed_bucket(struct code *code, const Tracer__Schema *schema)
{
	label_t done = code_label(code);

	for (size_t i = 0; i < schema->n_buckets; i++) {
		code_set(code, R0, i);
		code_set(code, R2, schema->buckets[i]);
		code_if(code, BPF_JSLE, R1, R2, done);
	}
	code_set(code, R0, schema->n_buckets);
	code_place(code, done);
}

static void store_bucket(struct code *code, const struct bound_step *bound)
{
	code_load(code, 8, R1, FRAME, AT_AMOUNT);
	if (amount_is_unsigned(bound)) {
		label_t fits = code_label(code);

		code_if_number(code, BPF_JSGE, R1, 0, fits);
		code_set(code, R1, INT64_MAX);
		code_place(code, fits);
	}
	if (bound->schema->n_buckets)
		find_listed_bucket(code, bound->schema);
	else
		find_power_bucket(code);
	store_word(code, bound->schema, IDENTITY_BUCKET_OFFSET);
}

/* Copies a string to @to, and for one that adds R9 gives its size in R0. */
static void store_text(struct emitter *emitter, const struct operand *operand, struct buffer to)
{
	struct code *code = emitter->code;
	label_t null = code_label(code);
	label_t done = code_label(code);

	fetch_text(emitter, operand, to, null);
	code_goto(code, done);
	code_place(code, null);
	emit_buffer_address(emitter, R1, to);
	for (int i = 0; NULL_TEXT[i]; i++)
		code_store_number(code, 1, R1, i, NULL_TEXT[i]);
	code_set(code, R0, sizeof(NULL_TEXT));
	code_place(code, done);
}

/* A string that was cut short is over the limit too, so no two keys are ever merged. */
static void pack_strings(struct emitter *emitter, const struct bound_step *bound)
{
	const Tracer__Schema *schema = bound->schema;
	struct code *code = emitter->code;
	struct buffer to = identity_of(schema, schema_offset(schema, schema->n_labels));
	label_t too_long = emitter->drops[DROP_KEY_TOO_LONG];
	int64_t room = LIMIT_KEY_LENGTH - (int64_t)schema_least_length(schema);

	to.adds_r9 = true;
	code_set(code, R9, 0);
	for (size_t i = 0; i < schema->n_labels; i++) {
		if (schema->labels[i]->width)
			continue;
		store_text(emitter, &bound->labels[i], to);
		code_op(code, BPF_ADD, R9, R0);

		/* The second check is implied, but it is the one that the verifier can follow. */
		emit_parameter(emitter, R1, ++room);
		code_if(code, BPF_JSGT, R9, R1, too_long);
		code_if_number(code, BPF_JGT, R9, LIMIT_KEY_LENGTH + LIMIT_LABELS, too_long);
	}
}

void emit_identity(struct emitter *emitter, struct bound_step *bound)
{
	struct code *code = emitter->code;
	uint64_t id;

	code_fail(code, add_schema(emitter->env->schemas, bound, &id));
	bound->schema = schemas_find(emitter->env->schemas, id);

	const Tracer__Schema *schema = bound->schema;

	if (!schema)
		return;
	emitter->needs_scratch |= !schema_is_narrow(schema);
	code_set(code, R0, 0);
	for (uint32_t offset = 8; offset < identity_size(schema); offset += 8)
		store_word(code, schema, offset);
	emit_parameter(emitter, R0, id);
	store_word(code, schema, 0);
	if (schema->kind == RECORD_BUCKET)
		store_bucket(code, bound);
	for (size_t i = 0; i < schema->n_labels; i++) {
		if (bound->labels[i].type != FIELD_STRING) {
			fetch_number(emitter, &bound->labels[i]);
			store_word(code, schema, schema_offset(schema, i));
		} else if (schema->labels[i]->width) {
			store_text(emitter, &bound->labels[i],
				   identity_of(schema, schema_offset(schema, i)));
		}
	}
	pack_strings(emitter, bound);
}

void emit_spelling_check(struct emitter *emitter, const struct bound_step *bound,
			 ProtobufCBinaryData text, label_t differs)
{
	uint64_t words[WIDE_IDENTITY_SIZE / 8];

	if (!schema_parse(bound->schema, text, (uint8_t *)words)) {
		code_goto(emitter->code, differs);
		return;
	}
	for (uint32_t i = 1; i < identity_size(bound->schema) / 8; i++) {
		struct buffer place = identity_of(bound->schema, i * 8);

		code_load(emitter->code, 8, R1, place.base, place.offset);
		code_set(emitter->code, R2, words[i]);
		code_if(emitter->code, BPF_JNE, R1, R2, differs);
	}
}

static void call_on_identity(struct emitter *emitter, const Tracer__Schema *schema,
			     enum bpf_func_id helper)
{
	code_map(emitter->code, R1,
		 emitter->env->store->maps[schema_is_narrow(schema) ? MAP_NARROW : MAP_WIDE]);
	emit_buffer_address(emitter, R2, identity_of(schema, 0));
	code_call(emitter->code, helper);
}

/* Adds 1 to a word of the header, and gives its old value in R2. */
static void bump(struct emitter *emitter, uint32_t offset)
{
	code_map_value(emitter->code, R1, emitter->env->store->maps[MAP_HEADER], offset);
	code_set(emitter->code, R2, 1);
	code_atomic(emitter->code, BPF_ADD | BPF_FETCH, R1, 0, R2);
}

/* Gives in R9 the drop to count if the record is still not there afterwards. */
static void add_record(struct emitter *emitter, const Tracer__Schema *schema)
{
	const struct store *store = emitter->env->store;
	struct code *code = emitter->code;
	label_t settle = code_label(code);
	label_t done = code_label(code);

	/* Looking first keeps a full map from being written to, and so from being read anew. */
	code_set(code, R9, DROP_MAP_FULL);
	code_map_value(code, R1, store->maps[MAP_HEADER], offsetof(struct header, reserved));
	code_load(code, 8, R2, R1, 0);
	code_if_number(code, BPF_JGE, R2, (int32_t)store->record_limit, done);
	bump(emitter, offsetof(struct header, reserved));
	code_if_number(code, BPF_JGE, R2, (int32_t)store->record_limit, settle);

	code_set(code, R9, DROP_KERNEL_MISS);
	code_store(code, 8, FRAME, AT_RECORD, R2);
	code_address(code, R3, FRAME, AT_RECORD);
	code_set(code, R4, BPF_NOEXIST);
	call_on_identity(emitter, schema, BPF_FUNC_map_update_elem);
	code_place(code, settle);
	bump(emitter, offsetof(struct header, settled));
	code_place(code, done);
}

void emit_record_lookup(struct emitter *emitter, const struct bound_step *bound)
{
	struct code *code = emitter->code;
	label_t found = code_label(code);

	call_on_identity(emitter, bound->schema, BPF_FUNC_map_lookup_elem);
	code_if_number(code, BPF_JNE, R0, 0, found);
	add_record(emitter, bound->schema);
	call_on_identity(emitter, bound->schema, BPF_FUNC_map_lookup_elem);
	code_if_number(code, BPF_JNE, R0, 0, found);
	code_if_number(code, BPF_JEQ, R9, DROP_MAP_FULL, emitter->drops[DROP_MAP_FULL]);
	code_goto(code, emitter->drops[DROP_KERNEL_MISS]);

	code_place(code, found);
	code_load(code, 8, R9, R0, 0);
	code_op_number(code, BPF_LSH, R9, 1);
	code_op_number(code, BPF_ADD, R9, (int32_t)emitter->env->store->first_record_cell);
}
