/*
 * Not every site of a uprobe counts. Some only see to it that the others count rightly, as their
 * role in the catalogue says, and this emits what they do.
 */
#pragma once

#include "consumerd/emit/programs.h"

/*
 * Ends the program unless the event is to be counted, or has something to do to its call's pair.
 * The kernel's context has to be in R6.
 */
void emit_site_role(struct code *code, const struct store *store, struct target target);

void emit_jump_check(struct code *code, const struct jump_condition *condition, label_t not_taken);

/* Goes to @leaves_file if the loader has bound the jump to another file's function. It spoils R9.
 */
void emit_slot_check(struct code *code, const struct handover *handover, label_t leaves_file);
