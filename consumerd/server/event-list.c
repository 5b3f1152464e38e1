#include "consumerd/server/event-list.h"

#include <errno.h>

#include "base/scoped.h"
#include "kernel/listing/listing.h"

DEFINE_AUTO(catalogue, catalogue_free)

struct packet *event_list_new(uint64_t id, const Consumer__ListEvents *request)
{
	enum rule_type type = (enum rule_type)request->rule_type;
	Consumer__Reply reply = CONSUMER__REPLY__INIT;
	struct catalogue_error error = { "there is no list of that type of event" };
	AUTO(catalogue) catalogue = catalogue_create();
	AUTO_FREE uint8_t *bytes = NULL;
	size_t size;

	if (!catalogue)
		return NULL;
	reply.id = id;
	if (!rule_type_is_listed(type) ||
	    kernel_list_events(catalogue, type, request->glob, &bytes, &size, &error)) {
		reply.error = ENODATA;
		reply.message = error.message;
	} else {
		reply.listing = (ProtobufCBinaryData){ size, bytes };
	}
	return packet_new(&reply.base);
}
