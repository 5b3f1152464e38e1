/* Lets AUTO() destroy an object of libtally-ctl when its variable goes out of scope. */
#pragma once

#include <tally/ctl.h>

#include "base/scoped.h"

DEFINE_AUTO(tally_action, tally_action_destroy)
DEFINE_AUTO(tally_change_set, tally_change_set_destroy)
DEFINE_AUTO(tally_condition, tally_condition_destroy)
DEFINE_AUTO(tally_configuration, tally_configuration_destroy)
DEFINE_AUTO(tally_event_info_set, tally_event_info_set_destroy)
DEFINE_AUTO(tally_distribution, tally_distribution_destroy)
DEFINE_AUTO(tally_event_rule, tally_event_rule_destroy)
DEFINE_AUTO(tally_explanation, tally_explanation_destroy)
DEFINE_AUTO(tally_explanation_set, tally_explanation_set_destroy)
DEFINE_AUTO(tally_health, tally_health_destroy)
DEFINE_AUTO(tally_map_channel, tally_map_channel_destroy)
DEFINE_AUTO(tally_map_channel_descriptor, tally_map_channel_descriptor_destroy)
DEFINE_AUTO(tally_map_drop_set, tally_map_drop_set_destroy)
DEFINE_AUTO(tally_notification, tally_notification_destroy)
DEFINE_AUTO(tally_pmu_context, tally_pmu_context_destroy)
DEFINE_AUTO(tally_session_info, tally_session_info_destroy)
DEFINE_AUTO(tally_session_info_set, tally_session_info_set_destroy)
DEFINE_AUTO(tally_snapshot, tally_snapshot_destroy)
DEFINE_AUTO(tally_subscription, tally_subscription_destroy)
DEFINE_AUTO(tally_trigger, tally_trigger_destroy)
DEFINE_AUTO(tally_trigger_set, tally_trigger_set_destroy)
