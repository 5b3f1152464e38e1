/* A session is a user's named set of channels, which are started, stopped and read together. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <urcu/list.h>

#include "sessiond/model/quota.h"
#include "sessiond/model/refusal.h"
#include "sessiond/model/user.h"

/* A connection of an earlier daemon. */
#define LOST_CONNECTION UINT64_MAX

/* Which configuration a session, channel or trigger came from; see transaction.h. */
struct provenance {
	char *origin;        /* NULL if from none */
	uint64_t mark;       /* of the last transaction that wanted it */
	uint64_t connection; /* that a transient session or trigger goes with; or 0 */
};

struct session {
	uint64_t id;
	char *name;
	struct registry *registry;
	struct cds_list_head link; /* in the registry */
	struct user owner;
	uint64_t created_at;
	bool started;
	uint64_t switched_at; /* an ID from when this daemon last started or stopped it; or 0 */
	uint64_t disruptions; /* moves when readings that are in hand may no longer be of use */
	struct provenance provenance;
	struct cds_list_head channels;
	struct receipt receipt; /* whose account also pays for its channels and their keys */
};

/* The daemon's own session in each realm; see match-count.h. No user can choose this name. */
#define HIDDEN_SESSION_NAME "\ttriggers"

/* No client sees it or can name it. */
bool session_is_hidden(const struct session *session);

/* An empty @name is made up. */
int session_create(struct registry *registry, struct user owner, const char *name,
		   struct session **out, struct refusal *refusal);

/* Likewise with a name that has been accepted before, or is the hidden session's. */
int session_restore(struct registry *registry, struct user owner, const char *name,
		    struct session **out, struct refusal *refusal);
void session_free(struct session *session);
int session_compare(const void *left, const void *right);

struct session *session_find(const struct registry *registry, realm_t realm, const char *name);
struct session *session_find_id(const struct registry *registry, uint64_t id);

/* The one that @user means: their own, or for an administrator the only one of that name. */
int session_require(const struct registry *registry, struct user user, const char *name,
		    struct session **out, struct refusal *refusal);
