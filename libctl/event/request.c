#include "libctl/event/request.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "libctl/event/attach-fields.h"
#include "libctl/event/attach.h"
#include "libctl/event/host.h"
#include "proto/feature-bits.h"
#include "proto/fixed-limits.h"

/* Turns the form of <tally/site.h> into that of proto/site.h. With no @out, only measures. */
static size_t describe_site(const struct tally_site *site, uint8_t *out)
{
	const char *level = (const char *)site + site->description;
	const char *provider = level + 1;
	size_t head = 1 + strlen(provider);
	const char *name = level + head + strlen(":0");
	const char *end = name + strlen(name) + 1;

	while (*end)
		end += strlen(end) + 1;
	end++;
	if (out) {
		memcpy(out, level, head);
		out[head] = ':';
		memcpy(out + head + 1, name, end - name);
	}
	return head + 1 + (end - name);
}

static uint8_t *put_process(uint8_t *out, const struct exchange *exchange)
{
	char name[CONTEXT_PROCNAME_SIZE] = "";
	size_t length = host_process_name(name);

	out = put_number(out, REQUEST_PROTOCOL_VERSION, PROTOCOL_VERSION);
	out = put_number(out, REQUEST_FEATURES, ATTACH_FEATURES);
	out = put_fixed64(out, REQUEST_TOKEN, image.token);
	out = put_number(out, REQUEST_WORD_SIZE, sizeof(void *) * CHAR_BIT);
	out = mempcpy(put_length(out, REQUEST_NAME, length), name, length);
	out = put_number(out, REQUEST_REPORT_ONLY, exchange->report_only);
	out = put_number(out, REQUEST_OVER_QUOTA, image.over_quota);
	for (size_t i = 0; i < image.mappings.count; i++)
		out = put_fixed64(out, REQUEST_MAPPED_GROUPS, image.mappings.entries[i].group_id);
	return out;
}

static uint8_t *put_sites(uint8_t *out, const struct exchange *exchange, size_t size,
			  uint64_t *missed)
{
	uint32_t number = 0;

	out = put_length(out, REQUEST_SITES, size);
	for_each_site (site, exchange->modules)
		out += describe_site(site, out);
	for_each_site (site, exchange->modules) {
		bool had_plan = attach_has_plan(exchange->modules->modules[site_module]);

		if (missed && (missed[number] = LOAD(site->missed))) {
			out = put_number(out, REQUEST_MISSED_SITES, number);
			out = put_number(out, REQUEST_MISSED_COUNTS, missed[number]);
			out = put_number(out, REQUEST_MISSED_HAD_PLAN, had_plan);
		}
		number++;
		if (site == exchange->waiting_site) {
			out = put_number(out, REQUEST_WAITING_SITE, number);
			out = put_number(out, REQUEST_WAITING_HAD_PLAN, had_plan);
		}
	}
	return out;
}

int request_build(struct request *request, const struct exchange *exchange)
{
	size_t field_count = MESSAGE_FIELDS + image.mappings.count;
	size_t site_count = 0;
	size_t sites_size = 0;

	for_each_site (site, exchange->modules) {
		site_count++;
		sites_size += describe_site(site, NULL);
	}
	*request = (struct request){ 0 };
	if (LOAD(image.has_missed)) {
		field_count += 3 * site_count;
		request->missed = scratch_alloc(exchange->scratch, site_count * sizeof(uint64_t));
		if (!request->missed)
			return -ENOMEM;
	}

	uint8_t *frame =
		scratch_alloc(exchange->scratch, FRAME_HEADER_SIZE + field_count * FIELD_SIZE_MAX +
							 CONTEXT_PROCNAME_SIZE + sites_size);

	if (!frame)
		return -ENOMEM;

	uint8_t *start = frame + FRAME_HEADER_SIZE;
	uint8_t *end =
		put_sites(put_process(start, exchange), exchange, sites_size, request->missed);

	if ((size_t)(end - start) > LIMIT_ATTACH_REQUEST)
		return -EMSGSIZE;
	frame_pack_header(end - start, frame);
	request->frame = (struct bytes){ frame, end - frame };
	return 0;
}

/* Subtracts, because other threads may have missed more since. */
void request_forget_missed(const struct request *request, const struct exchange *exchange)
{
	const uint64_t *missed = request->missed;

	if (!missed)
		return;
	for_each_site (site, exchange->modules) {
		if (*missed)
			__atomic_fetch_sub(&site->missed, *missed, __ATOMIC_RELAXED);
		missed++;
	}
}
