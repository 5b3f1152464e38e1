/*
 * A client says what it would like in the headers Accept and Accept-Encoding: a list of choices,
 * each with a weight, as in "text/plain;version=0.0.4;q=0.5, application/openmetrics-text".
 */
#pragma once

/*
 * The weight, from 0 to 1, that @header gives to @offer, which is a content type or an encoding.
 * The most specific choice that matches decides. @header may be NULL; if nothing matches, this
 * gives @otherwise.
 */
double accept_weight(const char *header, const char *offer, double otherwise);
