#include "sessiond/reads/send.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/scoped.h"

/* In the work that one value takes. The second is some tens of milliseconds. */
#define WORK_PER_KEY 12
#define MOST_WORK_AT_ONCE 600000

struct sending {
	struct background background;
	struct job *job;
	const struct snapshot_order *order; /* only for the child */
	struct packet *packet;
};

/* -ESRCH without the group that is asked for, and -EFBIG if it is too large. */
static int pack(const struct job *job, const struct snapshot_order *order, struct packet **packet)
{
	AUTO_ARENA arena = { 0 };
	Rpc__Snapshot *snapshot = wire_snapshot(&arena, order->session, order->samples,
						order->count, &order->options);

	if (!snapshot)
		return -ENOMEM;
	if (order->options.group_id && !snapshot->channels[0]->n_groups)
		return -ESRCH;

	/* Measuring it beforehand would take nearly as long as packing it. */
	AUTO_FREE struct packet *packed = reply_pack(job->reply, &snapshot->base);

	if (!packed)
		return -ENOMEM;
	if (packed->size > LIMIT_REPLY)
		return -EFBIG;
	*packet = TAKE(packed);
	return 0;
}

static int explain_failure(int err, struct refusal *refusal)
{
	if (err == -ESRCH)
		return refuse(refusal, REFUSAL_NO_GROUP, "the group's process has died");
	if (err == -EFBIG)
		return refuse(
			refusal, REFUSAL_LIMIT,
			"the snapshot is over the limit of 2 GiB; read one channel at a time");
	return err;
}

static int write_packet(struct background *background)
{
	struct sending *sending = (struct sending *)background;
	struct packet *packet;
	int err = pack(sending->job, sending->order, &packet);

	for (size_t done = 0; !err && done < packet->size;) {
		ssize_t count = write(background->fd, packet->bytes + done, packet->size - done);

		err = count < 0 ? -errno : 0;
		done += count;
	}
	return err;
}

static int read_packet(struct background *background)
{
	struct sending *sending = (struct sending *)background;
	AUTO_CLOSE int fd = take_fd(&background->fd);
	struct stat state;

	if (fstat(fd, &state) < 0)
		return -errno;

	struct packet *packet = sending->packet = malloc(sizeof(*packet) + state.st_size);

	if (!packet)
		return -ENOMEM;
	*packet = (struct packet){ .fd = -1, .tag = -1, .size = state.st_size };
	for (size_t done = 0; done < packet->size;) {
		ssize_t count = pread(fd, packet->bytes + done, packet->size - done, (off_t)done);

		if (count <= 0)
			return count ? -errno : -EIO;
		done += count;
	}
	return 0;
}

static void on_packed(struct background *background, int err)
{
	AUTO_FREE struct sending *sending = (struct sending *)background;
	struct pending_reply *reply = sending->job->reply;
	struct refusal refusal;

	auto_close(&background->fd);
	if (!err)
		err = reply_send_packet(reply, TAKE(sending->packet));
	if (err)
		reply_refuse(reply, explain_failure(err, &refusal), &refusal);
	free(sending->packet);
	job_done(sending->job);
}

static bool send_in_background(struct job *job, const struct snapshot_order *order)
{
	AUTO_FREE struct sending *sending = malloc(sizeof(*sending));
	AUTO_CLOSE int fd = memfd_create("tally-snapshot", MFD_CLOEXEC);

	if (!sending || fd < 0)
		return false;
	*sending = (struct sending){ { fd, write_packet, read_packet, .done = on_packed },
				     job,
				     .order = order };
	if (background_start(&sending->background, job->queues->consumer->loop))
		return false;
	take_fd(&fd);
	job->holds++;
	return TAKE(sending);
}

static bool is_large(const struct snapshot_order *order)
{
	uint64_t work = 0;

	for (size_t i = 0; i < order->count; i++) {
		const struct sample *sample = &order->samples[i];

		work += (uint64_t)sample->channel->keys.all.count * WORK_PER_KEY;
		array_for_each (group, &sample->groups)
			work += group->values.count;
	}
	return work > MOST_WORK_AT_ONCE;
}

int send_snapshot(struct job *job, const struct snapshot_order *order, struct refusal *refusal)
{
	struct packet *packet;

	if (!order->resets && is_large(order) && send_in_background(job, order))
		return 0;

	int err = pack(job, order, &packet);

	return err ? explain_failure(err, refusal) : reply_send_packet(job->reply, packet);
}
