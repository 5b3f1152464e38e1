#pragma once

#include <tally/explanation.h>

#include "proto/control.pb-c.h"

/* Takes the last of @explanations, which has one, out of it. */
struct tally_explanation *explanation_take(Rpc__Explanations *explanations);
