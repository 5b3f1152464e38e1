#include "sessiond/applications/late-reports.h"

#include "base/scoped.h"
#include "proto/rundir.h"
#include "sessiond/applications/attach.h"

/* Below any that the registry gives. */
#define BUNDLE_ID 1

int late_reports_start(struct daemon *daemon)
{
	if (daemon->options.ephemeral || daemon->options.external_consumer)
		return 0;

	struct fd_bundle *kept = custody_find(daemon, BUNDLE_ID);
	bool is_kept = kept && kept->fd_count == 1;
	int fd = is_kept ? take_fd(&kept->fds[0])
			 : rundir_listen(daemon->directory->path, RUNDIR_REPORT_SOCKET, 0666);
	int err = fd < 0 ? fd
			 : listener_start(&daemon->reports, &daemon->loop, fd, &attach_service,
					  &daemon->turns, daemon);

	if (!err && !is_kept)
		late_reports_refill(daemon);
	return err;
}

void late_reports_refill(struct daemon *daemon)
{
	if (daemon->reports.service && !daemon->stopping)
		consumer_link_offer(&daemon->consumer,
				    &(struct fd_bundle){ .id = BUNDLE_ID,
							 .kind = CONSUMER__KIND__KIND_LISTENER,
							 .fds = &daemon->reports.fd,
							 .fd_count = 1 });
}

void late_reports_stop(struct daemon *daemon)
{
	if (!daemon->reports.service)
		return;
	consumer_link_withdraw(&daemon->consumer, daemon->reports.fd);
	listener_stop(&daemon->reports);
}
