SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.billet_schema (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.gangs (
    pool text NOT NULL COLLATE pg_catalog."C",
    gang text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    document json NOT NULL,
    CONSTRAINT gangs_stamped CHECK ((revision > 0))
);
CREATE TABLE public.leases (
    pool text NOT NULL COLLATE pg_catalog."C",
    stream text NOT NULL COLLATE pg_catalog."C",
    replica bigint,
    epoch bigint NOT NULL,
    cursor_sequence bigint DEFAULT '0'::bigint NOT NULL,
    cursor_time_ns bigint DEFAULT '0'::bigint NOT NULL,
    CONSTRAINT leases_epoch CHECK ((epoch > 0))
)
WITH (fillfactor='50');
CREATE TABLE public.listings (
    pool text NOT NULL COLLATE pg_catalog."C",
    workload text NOT NULL COLLATE pg_catalog."C",
    target text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.outbox (
    pool text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    type text NOT NULL COLLATE pg_catalog."C",
    traceparent text COLLATE pg_catalog."C",
    body bytea NOT NULL,
    written_at bigint NOT NULL,
    claimed_at bigint NOT NULL
)
WITH (vacuum_truncate='false');
CREATE TABLE public.pools (
    pool text NOT NULL COLLATE pg_catalog."C",
    revision bigint DEFAULT '0'::bigint NOT NULL,
    pruned_revision bigint DEFAULT '0'::bigint NOT NULL,
    seq bigint DEFAULT '0'::bigint NOT NULL,
    last_event_seq bigint DEFAULT '0'::bigint NOT NULL,
    next_round_at bigint,
    state json,
    state_revision bigint DEFAULT '0'::bigint NOT NULL,
    CONSTRAINT pools_revisions CHECK ((revision >= GREATEST(pruned_revision, state_revision))),
    CONSTRAINT pools_seq_in_range CHECK (((last_event_seq <= seq) AND (seq < '9007199254740992'::bigint)))
)
WITH (fillfactor='50');
CREATE TABLE public.queues (
    pool text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    document json NOT NULL,
    CONSTRAINT queues_stamped CHECK ((revision > 0))
);
CREATE UNLOGGED TABLE public.replicas (
    replica bigint NOT NULL,
    stream text NOT NULL COLLATE pg_catalog."C",
    expires_at bigint NOT NULL
);
CREATE TABLE public.reservations (
    pool text NOT NULL COLLATE pg_catalog."C",
    target text NOT NULL COLLATE pg_catalog."C",
    workload text NOT NULL COLLATE pg_catalog."C",
    size json NOT NULL
);
COMMENT ON COLUMN public.reservations.size IS 'Thousandths of each resource';
CREATE TABLE public.targets (
    pool text NOT NULL COLLATE pg_catalog."C",
    target text NOT NULL COLLATE pg_catalog."C",
    shard text COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    document json NOT NULL,
    CONSTRAINT targets_stamped CHECK ((revision > 0))
)
WITH (toast_tuple_target='8160');
COMMENT ON COLUMN public.targets.shard IS 'Null once the target is removed';
CREATE TABLE public.tombstones (
    pool text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    removed_at bigint NOT NULL,
    revision bigint NOT NULL,
    CONSTRAINT tombstones_kind CHECK ((kind = ANY (ARRAY['workload'::text, 'queue'::text, 'gang'::text]))),
    CONSTRAINT tombstones_stamped CHECK ((revision > 0))
);
CREATE TABLE public.watches (
    pool text NOT NULL COLLATE pg_catalog."C",
    target text NOT NULL COLLATE pg_catalog."C",
    workload text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.workloads (
    pool text NOT NULL COLLATE pg_catalog."C",
    workload text NOT NULL COLLATE pg_catalog."C",
    phase text NOT NULL COLLATE pg_catalog."C",
    target text COLLATE pg_catalog."C",
    due_at bigint,
    revision bigint NOT NULL,
    document json NOT NULL,
    CONSTRAINT workloads_stamped CHECK ((revision > 0)),
    CONSTRAINT workloads_target_suits_phase CHECK (
CASE
    WHEN (phase = ANY (ARRAY['waiting'::text, 'released'::text])) THEN (target IS NULL)
    WHEN (phase = ANY (ARRAY['probing'::text, 'nominated'::text, 'placed'::text, 'running'::text, 'evicting'::text])) THEN (target IS NOT NULL)
    ELSE (phase = 'lost'::text)
END)
);
INSERT INTO public.billet_schema VALUES ('0001');
INSERT INTO public.gangs VALUES ('gangs', 'ending', 5, '{"name":"ending","finishing":true,"short_since":1767830837000000}');
INSERT INTO public.gangs VALUES ('gangs', 'broken', 7, '{"name":"broken","short_since":1767830838000000}');
INSERT INTO public.leases VALUES ('starvation', 'BILLET_INTENTS', -454481317488375650, 1767830790000000, 40, 1798226413586063899);
INSERT INTO public.leases VALUES ('removals', 'BILLET_INTENTS', -454481317488375650, 1767225601000000, 10, 1798226411388060391);
INSERT INTO public.leases VALUES ('moves', 'BILLET_INTENTS', -454481317488375650, 1767830805000000, 46, 1798226413736124499);
INSERT INTO public.leases VALUES ('settings', 'BILLET_INTENTS', -454481317488375650, 1767830420000000, 17, 1798226411784244292);
INSERT INTO public.leases VALUES ('probes', 'BILLET_PROVISIONING', -2606967326344022705, 1767830825000000, 5, 1798226413879914242);
INSERT INTO public.leases VALUES ('probes', 'BILLET_INTENTS', -454481317488375650, 1767830817000000, 52, 1798226413908211511);
INSERT INTO public.leases VALUES ('reality', 'BILLET_INTENTS', -454481317488375650, 1767830437000000, 25, 1798226412773940526);
INSERT INTO public.leases VALUES ('reality', 'BILLET_PROVISIONING', -2606967326344022705, 1767830756000000, 2, 1798226412844232094);
INSERT INTO public.leases VALUES ('gangs', 'BILLET_PROVISIONING', -2606967326344022705, 1767830838000000, 6, 1798226414025946589);
INSERT INTO public.leases VALUES ('gangs', 'BILLET_INTENTS', -454481317488375650, 1767830831000000, 59, 1798226414063653567);
INSERT INTO public.leases VALUES ('reclaim', 'BILLET_INTENTS', -454481317488375650, 1767830766000000, 32, 1798226413124108959);
INSERT INTO public.leases VALUES ('outbox', 'BILLET_INTENTS', -454481317488375650, 1767830842000000, 61, 1798226414150635864);
INSERT INTO public.leases VALUES ('preempt', 'BILLET_INTENTS', -454481317488375650, 1767830778000000, 36, 1798226413266813317);
INSERT INTO public.leases VALUES ('preempt', 'BILLET_PROVISIONING', -2606967326344022705, 1767830787000000, 3, 1798226413302608841);
INSERT INTO public.listings VALUES ('settings', 'guest-1', 'east');
INSERT INTO public.listings VALUES ('settings', 'guest-3', 'east');
INSERT INTO public.listings VALUES ('settings', 'guest-2', 'east');
INSERT INTO public.listings VALUES ('reality', 'deleted', 'n1');
INSERT INTO public.listings VALUES ('reality', 'second-try', 'n2');
INSERT INTO public.listings VALUES ('reality', 'refused', 'n2');
INSERT INTO public.listings VALUES ('reclaim', 'borrower', 'n1');
INSERT INTO public.listings VALUES ('preempt', 'stubborn', 'n1');
INSERT INTO public.listings VALUES ('preempt', 'victim', 'n2');
INSERT INTO public.listings VALUES ('starvation', 'small', 'n1');
INSERT INTO public.listings VALUES ('moves', 'restarted', 'old');
INSERT INTO public.listings VALUES ('moves', 'live', 'old');
INSERT INTO public.listings VALUES ('moves', 'anchored', 'old');
INSERT INTO public.outbox VALUES ('outbox', 1767830847000001, 'workload.placed', '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01', '\x7b2274797065223a22776f726b6c6f61642e706c61636564222c22706f6f6c223a226f7574626f78222c2274696d65223a22323032362d30312d30385430303a30373a32375a222c22736571223a313736373833303834373030303030312c22726566223a223965653734643936393239343463313462396562313935383962346238333737222c22776f726b6c6f6164223a22756e616e6e6f756e636564222c227068617365223a22706c61636564222c22617474656d7074223a313736373833303834373030303030312c22746172676574223a226e31222c227368617264223a226e31222c227265736f7572636573223a7b22637075223a2231227d2c226d65746164617461223a7b7d2c226e656564735f7363616c655f7570223a66616c73652c2270726576696f75735f746172676574223a6e756c6c7d', 1767830847000000, 1767830847000000);
INSERT INTO public.pools VALUES ('removals', 13, 3, 1767830418000000, 1767830418000000, NULL, '{"policy":{"strategy":"spread","rank_by":[],"prefer_fewer_guests":false,"fit_against":"current_then_ceiling","overcommit":{},"default_resources":{},"learn":[],"actions":{"names":["allocate","reclaim","preempt","stalegangeviction"]},"in_quota_reclaim":false,"on_overdue":"hold","new_targets":"schedulable","max_moves":16,"report_ttl_us":86400000000,"provision_timeout_us":1800000000,"lost_after_us":600000000,"retry_after_us":60000000,"probe_timeout_us":30000000,"eviction_timeout_us":600000000,"stale_gang_after_us":60000000,"min_runtime_us":0,"starvation_after_us":null},"paused":false,"learned":{},"resources":["cpu"],"configured_seq":1767830408000000,"attentive":false}', 11);
INSERT INTO public.pools VALUES ('settings', 11, 0, 1767830434000001, 1767830434000001, 1767837624000001, '{"policy":{"strategy":"pack","rank_by":["cpu"],"prefer_fewer_guests":true,"fit_against":"ceiling","overcommit":{"cpu":150000},"default_resources":{"memory":1073741824000},"learn":["memory"],"actions":{"names":["allocate","preempt"]},"in_quota_reclaim":true,"on_overdue":"release","new_targets":"cordoned","max_moves":3,"report_ttl_us":7200000000,"provision_timeout_us":10800000000,"lost_after_us":14400000000,"retry_after_us":18000000000,"probe_timeout_us":21600000000,"eviction_timeout_us":25200000000,"stale_gang_after_us":28800000000,"min_runtime_us":32400000000,"starvation_after_us":36000000000},"paused":true,"learned":{"memory":4294967296000},"resources":["cpu","memory"],"configured_seq":1767830420000000,"attentive":true}', 11);
INSERT INTO public.pools VALUES ('reclaim', 9, 0, 1767830775000001, 1767830775000001, 1767917172000001, '{"policy":{"strategy":"spread","rank_by":[],"prefer_fewer_guests":false,"fit_against":"current_then_ceiling","overcommit":{},"default_resources":{},"learn":[],"actions":{"names":["allocate","reclaim","preempt","stalegangeviction"]},"in_quota_reclaim":false,"on_overdue":"hold","new_targets":"schedulable","max_moves":16,"report_ttl_us":86400000000,"provision_timeout_us":1800000000,"lost_after_us":600000000,"retry_after_us":60000000,"probe_timeout_us":30000000,"eviction_timeout_us":86400000000,"stale_gang_after_us":60000000,"min_runtime_us":0,"starvation_after_us":null},"paused":false,"learned":{},"resources":["gpu"],"configured_seq":1767830769000000,"attentive":true}', 8);
INSERT INTO public.pools VALUES ('reality', 21, 0, 1767830764000002, 1767830764000002, NULL, '{"policy":{"strategy":"spread","rank_by":[],"prefer_fewer_guests":false,"fit_against":"current_then_ceiling","overcommit":{},"default_resources":{},"learn":[],"actions":{"names":["allocate","reclaim","preempt","stalegangeviction"]},"in_quota_reclaim":false,"on_overdue":"hold","new_targets":"schedulable","max_moves":16,"report_ttl_us":86400000000,"provision_timeout_us":60000000,"lost_after_us":300000000,"retry_after_us":3600000000,"probe_timeout_us":30000000,"eviction_timeout_us":600000000,"stale_gang_after_us":60000000,"min_runtime_us":0,"starvation_after_us":null},"paused":false,"learned":{},"resources":["cpu"],"configured_seq":1767830437000000,"attentive":false}', 18);
INSERT INTO public.pools VALUES ('moves', 9, 0, 1767830814000002, 1767830814000002, 1767917211000001, '{"policy":{"strategy":"balance","rank_by":[],"prefer_fewer_guests":false,"fit_against":"current_then_ceiling","overcommit":{},"default_resources":{},"learn":[],"actions":{"names":["allocate","consolidation","reclaim","preempt","stalegangeviction"]},"in_quota_reclaim":false,"on_overdue":"hold","new_targets":"schedulable","max_moves":16,"report_ttl_us":86400000000,"provision_timeout_us":1800000000,"lost_after_us":600000000,"retry_after_us":60000000,"probe_timeout_us":30000000,"eviction_timeout_us":86400000000,"stale_gang_after_us":60000000,"min_runtime_us":0,"starvation_after_us":null},"paused":false,"learned":{},"resources":["cpu"],"configured_seq":1767830805000000,"attentive":true}', 9);
INSERT INTO public.pools VALUES ('preempt', 10, 0, 1767830788000002, 1767830788000002, 1767917181000001, '{"policy":{"strategy":"spread","rank_by":[],"prefer_fewer_guests":false,"fit_against":"current_then_ceiling","overcommit":{},"default_resources":{},"learn":[],"actions":{"names":["allocate","reclaim","preempt","stalegangeviction"]},"in_quota_reclaim":false,"on_overdue":"hold","new_targets":"schedulable","max_moves":16,"report_ttl_us":86400000000,"provision_timeout_us":1800000000,"lost_after_us":600000000,"retry_after_us":86400000000,"probe_timeout_us":30000000,"eviction_timeout_us":86400000000,"stale_gang_after_us":60000000,"min_runtime_us":0,"starvation_after_us":null},"paused":false,"learned":{},"resources":["cpu"],"configured_seq":1767830778000000,"attentive":true}', 8);
INSERT INTO public.pools VALUES ('starvation', 7, 0, 1767830802000001, 1767830802000001, 1767917193000001, '{"policy":{"strategy":"spread","rank_by":[],"prefer_fewer_guests":false,"fit_against":"current_then_ceiling","overcommit":{},"default_resources":{},"learn":[],"actions":{"names":["allocate","reclaim","preempt","stalegangeviction"]},"in_quota_reclaim":false,"on_overdue":"hold","new_targets":"schedulable","max_moves":16,"report_ttl_us":86400000000,"provision_timeout_us":1800000000,"lost_after_us":600000000,"retry_after_us":60000000,"probe_timeout_us":30000000,"eviction_timeout_us":86400000000,"stale_gang_after_us":60000000,"min_runtime_us":0,"starvation_after_us":5000000},"paused":false,"learned":{},"resources":["cpu"],"configured_seq":1767830790000000,"attentive":true}', 5);
INSERT INTO public.pools VALUES ('outbox', 3, 0, 1767830847000001, 1767830847000001, NULL, '{"policy":{"strategy":"spread","rank_by":[],"prefer_fewer_guests":false,"fit_against":"current_then_ceiling","overcommit":{},"default_resources":{},"learn":[],"actions":{"names":["allocate","reclaim","preempt","stalegangeviction"]},"in_quota_reclaim":false,"on_overdue":"hold","new_targets":"schedulable","max_moves":16,"report_ttl_us":86400000000,"provision_timeout_us":86400000000,"lost_after_us":600000000,"retry_after_us":60000000,"probe_timeout_us":30000000,"eviction_timeout_us":600000000,"stale_gang_after_us":60000000,"min_runtime_us":0,"starvation_after_us":null},"paused":false,"learned":{},"resources":["cpu"],"configured_seq":1767830842000000,"attentive":false}', 2);
INSERT INTO public.pools VALUES ('probes', 12, 0, 1767830828000001, 1767830828000001, 1767917221000001, '{"policy":{"strategy":"spread","rank_by":[],"prefer_fewer_guests":false,"fit_against":"current_then_ceiling","overcommit":{},"default_resources":{},"learn":[],"actions":{"names":["allocate","reclaim","preempt","stalegangeviction"]},"in_quota_reclaim":false,"on_overdue":"hold","new_targets":"schedulable","max_moves":16,"report_ttl_us":86400000000,"provision_timeout_us":1800000000,"lost_after_us":600000000,"retry_after_us":86400000000,"probe_timeout_us":7200000000,"eviction_timeout_us":600000000,"stale_gang_after_us":60000000,"min_runtime_us":0,"starvation_after_us":null},"paused":false,"learned":{},"resources":["cpu"],"configured_seq":1767830817000000,"attentive":true}', 11);
INSERT INTO public.pools VALUES ('gangs', 8, 0, 1767830839000001, 1767830839000001, 1767852438000000, '{"policy":{"strategy":"spread","rank_by":[],"prefer_fewer_guests":false,"fit_against":"current_then_ceiling","overcommit":{},"default_resources":{},"learn":[],"actions":{"names":["allocate","reclaim","preempt","stalegangeviction"]},"in_quota_reclaim":false,"on_overdue":"hold","new_targets":"schedulable","max_moves":16,"report_ttl_us":86400000000,"provision_timeout_us":86400000000,"lost_after_us":600000000,"retry_after_us":86400000000,"probe_timeout_us":30000000,"eviction_timeout_us":600000000,"stale_gang_after_us":21600000000,"min_runtime_us":0,"starvation_after_us":null},"paused":false,"learned":{},"resources":["gpu"],"configured_seq":1767830831000000,"attentive":true}', 3);
INSERT INTO public.queues VALUES ('reclaim', 'org', 2, '{"name":"org","parent":null,"priority":0,"weight":1000,"quota":{"gpu":4000},"limit":{"gpu":8000}}');
INSERT INTO public.queues VALUES ('reclaim', 'owners', 3, '{"name":"owners","parent":"org","priority":2,"weight":1500,"quota":{"gpu":4000},"limit":{}}');
INSERT INTO public.queues VALUES ('reclaim', 'borrowers', 4, '{"name":"borrowers","parent":null,"priority":0,"weight":1000,"quota":{},"limit":{}}');
INSERT INTO public.replicas VALUES (-454481317488375650, 'BILLET_INTENTS', 1767830807000000);
INSERT INTO public.replicas VALUES (-2606967326344022705, 'BILLET_PROVISIONING', 1767830830000000);
INSERT INTO public.reservations VALUES ('settings', 'east', 'café d''été/1', '{"memory":4294967296000,"cpu":8000}');
INSERT INTO public.reservations VALUES ('reality', 'n1', 'overdue', '{"cpu":1000}');
INSERT INTO public.reservations VALUES ('reality', 'n1', 'missing', '{"cpu":1000}');
INSERT INTO public.reservations VALUES ('reclaim', 'n1', 'owner', '{"gpu":4000}');
INSERT INTO public.reservations VALUES ('preempt', 'n2', 'urgent', '{"cpu":1000}');
INSERT INTO public.reservations VALUES ('starvation', 'n1', 'large', '{"cpu":2000}');
INSERT INTO public.reservations VALUES ('moves', 'new', 'live', '{"cpu":2000}');
INSERT INTO public.reservations VALUES ('moves', 'new', 'restarted', '{"cpu":2000}');
INSERT INTO public.reservations VALUES ('probes', 'c2', 'second-choice', '{"cpu":1000}');
INSERT INTO public.reservations VALUES ('probes', 'c1', 'unanswered', '{"cpu":8000}');
INSERT INTO public.reservations VALUES ('gangs', 'n1', 'ending-1', '{"gpu":1000}');
INSERT INTO public.reservations VALUES ('gangs', 'n1', 'broken-1', '{"gpu":1000}');
INSERT INTO public.reservations VALUES ('outbox', 'n1', 'unannounced', '{"cpu":1000}');
INSERT INTO public.targets VALUES ('removals', 'n1', 'n1', 9, '{"config":{"name":"n1","shard":"n1"},"report":{"capacity":{"cpu":4000},"ready":[],"finished":[]},"observed_at":1767830411000000,"sent_ns":1798226411196220453,"current":true}');
INSERT INTO public.targets VALUES ('removals', 'retired', NULL, 13, '{"config":{"name":"retired","shard":"retired"},"removed":true}');
INSERT INTO public.targets VALUES ('settings', 'east', 'east-shard', 4, '{"config":{"name":"east","shard":"east-shard","labels":{"zone":"a","tier":"gold"},"taints":["dedicated","licensed"],"ceiling":{"cpu":64000},"headroom":{"memory":1073741824000},"overcommit":{"cpu":200000}},"report":{"capacity":{"cpu":8000,"memory":68719476736000},"ceiling":{"memory":137438953472000},"requested":{"cpu":12000,"memory":8589934592000},"usage":{"cpu":2500,"memory":6442450944000},"ready":["guest-1","guest-2"],"not_ready":{"guest-3":{"memory":1073741824000}},"finished":["guest-0"],"labels":{"rack":"r1"}},"observed_at":1767830424000000,"sent_ns":1798226411571891783,"current":true}');
INSERT INTO public.targets VALUES ('settings', 'sick', 'sick', 6, '{"config":{"name":"sick","shard":"sick"},"cordoned":true,"report":{"capacity":{"cpu":8000},"ready":[],"finished":[],"healthy":false},"observed_at":1767830426000000,"sent_ns":1798226411624248082,"current":true}');
INSERT INTO public.targets VALUES ('settings', 'spare', 'spare', 7, '{"config":{"name":"spare","shard":"spare","taints":[],"schedulable":false},"observed_at":1767830428000000,"sent_ns":1798226411658821151}');
INSERT INTO public.targets VALUES ('reality', 'n1', 'n1', 11, '{"config":{"name":"n1","shard":"n1"},"report":{"capacity":{"cpu":8000},"requested":{"cpu":1000},"ready":["deleted"],"finished":[]},"observed_at":1767830753000000,"sent_ns":1798226412643840398,"current":true}');
INSERT INTO public.targets VALUES ('reality', 'n2', 'n2', 21, '{"config":{"name":"n2","shard":"n2"},"report":{"capacity":{"cpu":2000},"requested":{"cpu":2000},"ready":["second-try","refused"],"finished":[]},"observed_at":1767830764000000,"sent_ns":1798226412879796863,"current":true}');
INSERT INTO public.targets VALUES ('reclaim', 'n1', 'n1', 6, '{"config":{"name":"n1","shard":"n1"},"report":{"capacity":{"gpu":4000},"requested":{"gpu":4000},"ready":["borrower"],"finished":[]},"observed_at":1767830772000000,"sent_ns":1798226412980598529,"current":true}');
INSERT INTO public.targets VALUES ('preempt', 'n1', 'n1', 3, '{"config":{"name":"n1","shard":"n1"},"report":{"capacity":{"cpu":1000},"requested":{"cpu":1000},"ready":["stubborn"],"finished":[]},"observed_at":1767830781000000,"sent_ns":1798226413187096487,"current":true}');
INSERT INTO public.targets VALUES ('preempt', 'n2', 'n2', 6, '{"config":{"name":"n2","shard":"n2"},"report":{"capacity":{"cpu":1000},"requested":{"cpu":1000},"ready":["victim"],"finished":[]},"observed_at":1767830784000000,"sent_ns":1798226413248909857,"current":true}');
INSERT INTO public.targets VALUES ('starvation', 'n1', 'n1', 3, '{"config":{"name":"n1","shard":"n1"},"report":{"capacity":{"cpu":2000},"requested":{"cpu":1000},"ready":["small"],"finished":[]},"observed_at":1767830793000000,"sent_ns":1798226413412943845,"current":true}');
INSERT INTO public.targets VALUES ('moves', 'new', 'new-shard', 8, '{"config":{"name":"new","shard":"new-shard","taints":[]},"report":{"capacity":{"cpu":8000},"ready":[],"finished":[]},"observed_at":1767830813000000,"sent_ns":1798226413724115579,"current":true}');
INSERT INTO public.targets VALUES ('moves', 'old', 'old', 9, '{"config":{"name":"old","shard":"old"},"cordoned":true,"draining":true,"report":{"capacity":{"cpu":8000},"requested":{"cpu":5000},"ready":["live","anchored","restarted"],"finished":[]},"observed_at":1767830811000000,"sent_ns":1798226413704068578,"current":true}');
INSERT INTO public.targets VALUES ('probes', 'c1', 'c1', 4, '{"config":{"name":"c1","shard":"c1","taints":[],"probe":true},"report":{"capacity":{"cpu":64000},"ready":[],"finished":[]},"observed_at":1767830821000000,"sent_ns":1798226413799440872,"current":true}');
INSERT INTO public.targets VALUES ('probes', 'c2', 'c2', 5, '{"config":{"name":"c2","shard":"c2","taints":[],"probe":true},"report":{"capacity":{"cpu":4000},"ready":[],"finished":[]},"observed_at":1767830823000000,"sent_ns":1798226413806013626,"current":true}');
INSERT INTO public.targets VALUES ('gangs', 'n1', 'n1', 2, '{"config":{"name":"n1","shard":"n1"},"report":{"capacity":{"gpu":4000},"ready":[],"finished":[],"labels":{"zone":"a"}},"observed_at":1767830833000000,"sent_ns":1798226413957791736,"current":true}');
INSERT INTO public.targets VALUES ('outbox', 'n1', 'n1', 2, '{"config":{"name":"n1","shard":"n1"},"report":{"capacity":{"cpu":1000},"ready":[],"finished":[]},"observed_at":1767830844000000,"sent_ns":1798226414128094118,"current":true}');
INSERT INTO public.tombstones VALUES ('removals', 'workload', 'forgotten', 1767830407000000, 6);
INSERT INTO public.tombstones VALUES ('removals', 'queue', 'removed', 1767830409000000, 8);
INSERT INTO public.tombstones VALUES ('removals', 'gang', 'alone', 1767830414000000, 11);
INSERT INTO public.watches VALUES ('removals', 'n1', 'alone');
INSERT INTO public.watches VALUES ('reality', 'n1', 'deleted');
INSERT INTO public.watches VALUES ('gangs', 'n1', 'ending-0');
INSERT INTO public.workloads VALUES ('removals', 'alone', 'released', NULL, 1768435214000000, 11, '{"key":"alone","request":{"id":"alone","resources":{"cpu":1000},"gang":{"name":"alone","size":1}},"arrival":1767830412000000,"phase":"released","seq":1767830414000001,"changed_at":1767830414000000,"attempt":1767830412000001,"since":1767830414000000,"placement":{"target":"n1","shard":"n1","at":1767830412000000,"decision":[0,false,[["targets",1],["fit",1]],0.25]},"release_reason":"deleted","released_seq":1767830414000000,"departures":{"n1":{"since":1767830414000000,"size":{"cpu":1000}}},"watched":["n1"],"refs":["a3e8c2c82edb4b799b0609a3e1d11d87","7235c3eb4acd4fd2a049124efc0a8609"]}');
INSERT INTO public.workloads VALUES ('settings', 'café d''été/1', 'placed', 'east', 1767841230000000, 8, '{"key":"café d''été/1","request":{"id":"Café d''Été/1","resources":{"cpu":8000},"constraints":{"selector":[["zone",["a","b"]]],"avoid":[["rack",["r9"]]],"prefer":[["tier",["gold"]]],"tolerations":["dedicated","licensed"],"group":"cafes","spread_by":"zone","max_per_domain":2},"priority":5,"movable":true,"metadata":{"owner":"a \"quoted\" \\ name"}},"arrival":1767830430000000,"phase":"placed","seq":1767830430000001,"changed_at":1767830430000000,"attempt":1767830430000001,"target":"east","size":{"memory":4294967296000,"cpu":8000},"since":1767830430000000,"placement":{"target":"east","shard":"east-shard","at":1767830430000000,"decision":[1,true,[["targets",3],["fit",1]],null]},"reserved":["east"],"refs":["f66a1b5d95854981a03834e83a1b45d7"],"traceparent":"00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"}');
INSERT INTO public.workloads VALUES ('settings', 'guest-1', 'running', 'east', NULL, 10, '{"key":"guest-1","request":{"id":"guest-1","resources":{"cpu":6000},"running_on":"east"},"arrival":1767830433000000,"phase":"running","seq":1767830433000002,"changed_at":1767830433000000,"attempt":1767830433000001,"target":"east","size":{"memory":4294967296000,"cpu":6000},"since":1767830433000000,"placement":{"target":"east","shard":"east-shard","at":1767830433000000,"confirmed":true},"seen":true,"refs":["7877f86fa5964f399b56e538f5ea5008"]}');
INSERT INTO public.workloads VALUES ('settings', 'gated', 'waiting', NULL, NULL, 11, '{"key":"gated","request":{"id":"gated","constraints":{"tolerations":["dedicated","licensed"]},"gates":["approval"]},"arrival":1767830432000000,"phase":"waiting","seq":1767830434000001,"changed_at":1767830434000000,"wait":{"reason":"paused","message":"the pool is paused; resume it to place again","detail":{}},"refs":["6b372129558148bb97b9b129c17e26ac"]}');
INSERT INTO public.workloads VALUES ('reality', 'overdue', 'placed', 'n1', NULL, 7, '{"key":"overdue","request":{"id":"overdue","resources":{"cpu":1000}},"arrival":1767830440000000,"phase":"placed","seq":1767830747000000,"changed_at":1767830747000000,"attempt":1767830440000001,"target":"n1","size":{"cpu":1000},"since":1767830440000000,"placement":{"target":"n1","shard":"n1","at":1767830440000000,"decision":[0,false,[["targets",1],["fit",1]],0.125]},"overdue":true,"reserved":["n1"],"refs":["53a518cbf0924cd3906dab9f4a46838d"]}');
INSERT INTO public.workloads VALUES ('reality', 'lost', 'lost', 'n1', NULL, 7, '{"key":"lost","request":{"id":"lost","resources":{"cpu":1000}},"arrival":1767830441000000,"phase":"lost","seq":1767830747000001,"changed_at":1767830747000000,"attempt":1767830441000001,"target":"n1","size":{"cpu":1000},"since":1767830441000000,"placement":{"target":"n1","shard":"n1","at":1767830441000000,"decision":[0,false,[["targets",1],["fit",1]],0.25],"confirmed":true},"seen":true,"refs":["eed4208eaca54e76b5c740c87278e116"]}');
INSERT INTO public.workloads VALUES ('reality', 'missing', 'running', 'n1', 1767831053000000, 11, '{"key":"missing","request":{"id":"missing","resources":{"cpu":1000}},"arrival":1767830748000000,"phase":"running","seq":1767830751000001,"changed_at":1767830751000000,"attempt":1767830748000001,"target":"n1","size":{"cpu":1000},"since":1767830748000000,"placement":{"target":"n1","shard":"n1","at":1767830748000000,"decision":[0,false,[["targets",1],["fit",1]],0.25],"confirmed":true},"seen":true,"missing_since":1767830753000000,"reserved":["n1"],"refs":["e7c4d8624c064eee83f5e59bdf1669ce"]}');
INSERT INTO public.workloads VALUES ('starvation', 'later', 'waiting', NULL, NULL, 7, '{"key":"later","request":{"id":"later","resources":{"cpu":1000}},"arrival":1767830802000000,"phase":"waiting","seq":1767830802000001,"changed_at":1767830802000000,"wait":{"reason":"insufficient_capacity","message":"needs 1 cpu; the most free is 0, on n1","detail":{"insufficient:cpu":1}},"short_since":1767830802000000,"refs":["804d8c636afd4ba8ab8ba8bb6667b9bf"]}');
INSERT INTO public.workloads VALUES ('moves', 'anchored', 'running', 'old', NULL, 6, '{"key":"anchored","request":{"id":"anchored","resources":{"cpu":1000}},"arrival":1767830809000000,"phase":"running","seq":1767830811000001,"changed_at":1767830811000000,"attempt":1767830811000000,"target":"old","size":{"cpu":1000},"since":1767830811000000,"placement":{"target":"old","shard":"old","at":1767830811000000,"confirmed":true},"seen":true,"refs":["79c90db560804f71a3e2dcd94662ac15"]}');
INSERT INTO public.workloads VALUES ('moves', 'live', 'evicting', 'old', NULL, 9, '{"key":"live","request":{"id":"live","resources":{"cpu":2000},"movable":true},"arrival":1767830807000000,"phase":"evicting","seq":1767830814000001,"changed_at":1767830814000000,"attempt":1767830811000002,"target":"old","size":{"cpu":2000},"since":1767830811000000,"placement":{"target":"old","shard":"old","at":1767830811000000,"confirmed":true},"eviction":{"reason":"drain","rule":"target old is draining","since":1767830814000000,"from_phase":"running","to":"new","to_shard":"new-shard","decision":[0,false,[["targets",2],["fit",1]],0.05]},"seen":true,"reserved":["new"],"refs":["cf33fa87fdc24b39885c284d9a4f672e"]}');
INSERT INTO public.workloads VALUES ('moves', 'restarted', 'evicting', 'old', NULL, 9, '{"key":"restarted","request":{"id":"restarted","resources":{"cpu":2000},"movable":true},"arrival":1767830808000000,"phase":"evicting","seq":1767830814000002,"changed_at":1767830814000000,"attempt":1767830811000004,"target":"old","size":{"cpu":2000},"since":1767830811000000,"placement":{"target":"old","shard":"old","at":1767830811000000,"confirmed":true},"eviction":{"reason":"drain","rule":"target old is draining","since":1767830814000000,"from_phase":"running","to":"new","to_shard":"new-shard","decision":[0,false,[["targets",2],["fit",1]],0.0]},"seen":true,"reserved":["new"],"refs":["54a6d218a83249a88fb8a73915b131df"]}');
INSERT INTO public.workloads VALUES ('probes', 'second-choice', 'probing', 'c2', 1767838025000000, 8, '{"key":"second-choice","request":{"id":"second-choice","resources":{"cpu":1000}},"arrival":1767830824000000,"phase":"probing","seq":1767830825000001,"changed_at":1767830825000000,"target":"c2","size":{"cpu":1000},"since":1767830825000000,"probes":{"c1":false,"c2":false},"probe_decision":[0,false,[["targets",2],["fit",1]],0.25],"skips":{"c1":{"cause":"probe_gated","until":1767917225000000}},"reserved":["c2"],"refs":["e81b99fb05924a08b3d4c6fcb5423917"]}');
INSERT INTO public.workloads VALUES ('probes', 'late-yes', 'waiting', NULL, 1767917227000000, 11, '{"key":"late-yes","request":{"id":"late-yes","resources":{"cpu":8000}},"arrival":1767830826000000,"phase":"waiting","seq":1767830827000001,"changed_at":1767830827000000,"since":1767830826000000,"wait":{"reason":"insufficient_capacity","message":"needs 8 cpu; the most free is 3, on c2 (ruled out: 1 whose probe is unschedulable)","detail":{"probe_unschedulable":1,"insufficient:cpu":1}},"short_since":1767830827000000,"probes":{"c1":false},"skips":{"c1":{"cause":"probe_unschedulable","until":1767917227000000}},"refs":["dec18b8e61f443f3810fe58af73b57fd"]}');
INSERT INTO public.workloads VALUES ('reality', 'deleted', 'released', NULL, 1768435554000000, 12, '{"key":"deleted","request":{"id":"deleted","resources":{"cpu":1000}},"arrival":1767830749000000,"phase":"released","seq":1767830754000001,"changed_at":1767830754000000,"attempt":1767830749000001,"since":1767830754000000,"placement":{"target":"n1","shard":"n1","at":1767830749000000,"decision":[0,false,[["targets",1],["fit",1]],0.375],"confirmed":true},"release_reason":"deleted","released_seq":1767830754000000,"departures":{"n1":{"since":1767830754000000,"size":{"cpu":1000}}},"watched":["n1"],"refs":["0476ed892c5b443da26e059a291b7ef8","7942fdce807146d39ea73d74a44a3384"]}');
INSERT INTO public.workloads VALUES ('reality', 'refused', 'running', 'n2', 1767834356000000, 21, '{"key":"refused","request":{"id":"refused","resources":{"cpu":1000}},"arrival":1767830755000000,"phase":"running","seq":1767830764000000,"changed_at":1767830764000000,"attempt":1767830760000000,"target":"n2","size":{"cpu":1000},"since":1767830760000000,"placement":{"target":"n2","shard":"n2","at":1767830760000000,"previous_target":"n1","decision":[0,false,[["targets",2],["fit",1]],0.5],"confirmed":true},"refusal":{"at":1767830756000000,"message":"on n1: ''no such image''"},"seen":true,"skips":{"n1":{"cause":"refused","until":1767834356000000}},"refs":["9e9725613e29446887c559bd72f7d504"]}');
INSERT INTO public.workloads VALUES ('reality', 'second-try', 'running', 'n2', 1767834361000000, 21, '{"key":"second-try","request":{"id":"second-try","resources":{"cpu":1000}},"arrival":1767830757000000,"phase":"running","seq":1767830764000001,"changed_at":1767830764000000,"attempt":1767830761000001,"target":"n2","size":{"cpu":1000},"since":1767830761000000,"placement":{"target":"n2","shard":"n2","at":1767830761000000,"previous_target":"n1","decision":[0,false,[["targets",2],["fit",1]],1.0],"confirmed":true},"refusal":{"at":1767830761000000,"message":"on n1"},"seen":true,"skips":{"n1":{"cause":"refused","until":1767834361000000}},"refs":["9ab27952dfe9421686b6eae0210778f8"]}');
INSERT INTO public.workloads VALUES ('reclaim', 'borrower', 'evicting', 'n1', NULL, 8, '{"key":"borrower","request":{"id":"borrower","resources":{"gpu":4000},"queue":"borrowers","preemptible":true,"movable":true},"arrival":1767830770000000,"phase":"evicting","seq":1767830773000002,"changed_at":1767830773000000,"attempt":1767830772000000,"target":"n1","size":{"gpu":4000},"since":1767830772000000,"placement":{"target":"n1","shard":"n1","at":1767830772000000,"confirmed":true},"eviction":{"reason":"reclaim","rule":"queue org stays within its fair share, and queue borrowers was above its own","since":1767830773000000,"from_phase":"running","claimant":"owner"},"seen":true,"restraint":{"since_seq":1767830773000001,"claimant":"owner"},"refs":["7b9bc5d3ab094266bf163f01408a480f"]}');
INSERT INTO public.workloads VALUES ('reclaim', 'owner', 'nominated', 'n1', NULL, 8, '{"key":"owner","request":{"id":"owner","resources":{"gpu":4000},"queue":"owners"},"arrival":1767830773000000,"phase":"nominated","seq":1767830773000004,"changed_at":1767830773000000,"target":"n1","size":{"gpu":4000},"since":1767830773000000,"short_since":1767830773000000,"nomination":{"order":1767830773000003,"starving":false},"reserved":["n1"],"refs":["c721134c2f794385a11cbd8828f26316"]}');
INSERT INTO public.workloads VALUES ('reclaim', 'over-quota', 'waiting', NULL, NULL, 9, '{"key":"over-quota","request":{"id":"over-quota","resources":{"gpu":1000},"queue":"owners"},"arrival":1767830775000000,"phase":"waiting","seq":1767830775000001,"changed_at":1767830775000000,"wait":{"reason":"quota","message":"needs 1 gpu; queue owners has a quota of 4 for work that is not preemptible, and uses 4 of it","detail":{}},"refs":["32705e5ec3e6433f9a24991377850673"]}');
INSERT INTO public.workloads VALUES ('preempt', 'stubborn', 'running', 'n1', NULL, 9, '{"key":"stubborn","request":{"id":"stubborn","resources":{"cpu":1000},"priority":1,"preemptible":true,"movable":true},"arrival":1767830779000000,"phase":"running","seq":1767830787000000,"changed_at":1767830787000000,"attempt":1767830781000000,"target":"n1","size":{"cpu":1000},"since":1767830781000000,"placement":{"target":"n1","shard":"n1","at":1767830781000000,"confirmed":true,"refused_eviction":true},"refusal":{"at":1767830787000000,"message":"on n1: ''it is busy''"},"seen":true,"spared_until":1767917187000000,"refs":["614d28884ec9425caf55296d01c4c9e4"]}');
INSERT INTO public.workloads VALUES ('preempt', 'victim', 'evicting', 'n2', NULL, 10, '{"key":"victim","request":{"id":"victim","resources":{"cpu":1000},"priority":2,"preemptible":true,"movable":true},"arrival":1767830782000000,"phase":"evicting","seq":1767830788000000,"changed_at":1767830788000000,"attempt":1767830784000000,"target":"n2","size":{"cpu":1000},"since":1767830784000000,"placement":{"target":"n2","shard":"n2","at":1767830784000000,"confirmed":true},"eviction":{"reason":"preempt","rule":"the claimant''s priority, 9, is higher in queue default","since":1767830788000000,"from_phase":"running","claimant":"urgent"},"seen":true,"refs":["6679bc7b576f4e2fa96fb4918f9cfc55"]}');
INSERT INTO public.workloads VALUES ('preempt', 'urgent', 'nominated', 'n2', NULL, 10, '{"key":"urgent","request":{"id":"urgent","resources":{"cpu":1000},"priority":9},"arrival":1767830785000000,"phase":"nominated","seq":1767830788000002,"changed_at":1767830788000000,"target":"n2","size":{"cpu":1000},"since":1767830788000000,"short_since":1767830785000000,"nomination":{"order":1767830788000001,"starving":false},"reserved":["n2"],"refs":["63b98c9e36af44f9bb7dfb899c62201c"]}');
INSERT INTO public.workloads VALUES ('starvation', 'small', 'running', 'n1', NULL, 3, '{"key":"small","request":{"id":"small","resources":{"cpu":1000}},"arrival":1767830791000000,"phase":"running","seq":1767830793000001,"changed_at":1767830793000000,"attempt":1767830793000000,"target":"n1","size":{"cpu":1000},"since":1767830793000000,"placement":{"target":"n1","shard":"n1","at":1767830793000000,"confirmed":true},"seen":true,"refs":["d92fffe3e2e74162b5e0bbce4f624aaa"]}');
INSERT INTO public.workloads VALUES ('starvation', 'large', 'nominated', 'n1', NULL, 6, '{"key":"large","request":{"id":"large","resources":{"cpu":2000}},"arrival":1767830794000000,"phase":"nominated","seq":1767830801000001,"changed_at":1767830801000000,"target":"n1","size":{"cpu":2000},"since":1767830801000000,"short_since":1767830794000000,"nomination":{"order":1767830801000000,"starving":true},"reserved":["n1"],"refs":["6c332ed107e749d79b7f25b6c6c8af3d"]}');
INSERT INTO public.workloads VALUES ('gangs', 'half-0', 'waiting', NULL, NULL, 8, '{"key":"half-0","request":{"id":"half-0","resources":{"gpu":1000},"gang":{"name":"half","size":2}},"arrival":1767830839000000,"phase":"waiting","seq":1767830839000001,"changed_at":1767830839000000,"wait":{"reason":"gang_incomplete","message":"gang ''half'' has fewer than 2 members that are ready to go","detail":{}},"refs":["cc6f138bb56f40b784d3307bd5ef48b9"]}');
INSERT INTO public.workloads VALUES ('outbox', 'unannounced', 'placed', 'n1', 1767917247000000, 3, '{"key":"unannounced","request":{"id":"unannounced","resources":{"cpu":1000}},"arrival":1767830847000000,"phase":"placed","seq":1767830847000001,"changed_at":1767830847000000,"attempt":1767830847000001,"target":"n1","size":{"cpu":1000},"since":1767830847000000,"placement":{"target":"n1","shard":"n1","at":1767830847000000,"decision":[0,false,[["targets",1],["fit",1]],1.0]},"reserved":["n1"],"refs":["9ee74d9692944c14b9eb19589b4b8377"],"traceparent":"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}');
INSERT INTO public.workloads VALUES ('probes', 'unanswered', 'probing', 'c1', 1767838028000000, 12, '{"key":"unanswered","request":{"id":"unanswered","resources":{"cpu":8000}},"arrival":1767830828000000,"phase":"probing","seq":1767830828000001,"changed_at":1767830828000000,"target":"c1","size":{"cpu":8000},"since":1767830828000000,"probes":{"c1":false},"probe_decision":[0,false,[["targets",2],["fit",1]],0.125],"reserved":["c1"],"refs":["b30face4543748b4b023d85adc027f57"]}');
INSERT INTO public.workloads VALUES ('gangs', 'ending-1', 'placed', 'n1', 1767917234000000, 3, '{"key":"ending-1","request":{"id":"ending-1","resources":{"gpu":1000},"gang":{"name":"ending","size":2}},"arrival":1767830834000002,"phase":"placed","seq":1767830834000004,"changed_at":1767830834000000,"attempt":1767830834000004,"target":"n1","size":{"gpu":1000},"since":1767830834000000,"placement":{"target":"n1","shard":"n1","at":1767830834000000,"decision":[0,false,[["targets",1],["fit",1]],0.5]},"reserved":["n1"],"refs":["3703badb9199494f977ae0a43df88117"]}');
INSERT INTO public.workloads VALUES ('gangs', 'broken-1', 'placed', 'n1', 1767917235000000, 4, '{"key":"broken-1","request":{"id":"broken-1","resources":{"gpu":1000},"gang":{"name":"broken","size":2,"together_by":"zone"}},"arrival":1767830835000002,"phase":"placed","seq":1767830835000004,"changed_at":1767830835000000,"attempt":1767830835000004,"target":"n1","size":{"gpu":1000},"since":1767830835000000,"placement":{"target":"n1","shard":"n1","at":1767830835000000,"decision":[0,false,[["targets",1],["fit",1]],1.0]},"reserved":["n1"],"refs":["1da9260b605640a3b78a31daecf38fa6"]}');
INSERT INTO public.workloads VALUES ('gangs', 'ending-0', 'released', NULL, 1768435637000000, 5, '{"key":"ending-0","request":{"id":"ending-0","resources":{"gpu":1000},"gang":{"name":"ending","size":2}},"arrival":1767830834000000,"phase":"released","seq":1767830837000001,"changed_at":1767830837000000,"attempt":1767830834000003,"since":1767830837000000,"placement":{"target":"n1","shard":"n1","at":1767830834000000,"decision":[0,false,[["targets",1],["fit",1]],0.25]},"release_reason":"deleted","released_seq":1767830837000000,"departures":{"n1":{"since":1767830837000000,"size":{"gpu":1000}}},"watched":["n1"],"refs":["9ab10e8ff96d44a98ce015e4715346dd","b7eae3997aeb43e59950ba4b38721f0c"]}');
INSERT INTO public.workloads VALUES ('gangs', 'broken-0', 'waiting', NULL, 1767917238000000, 7, '{"key":"broken-0","request":{"id":"broken-0","resources":{"gpu":1000},"gang":{"name":"broken","size":2,"together_by":"zone"}},"arrival":1767830835000000,"phase":"waiting","seq":1767830838000001,"changed_at":1767830838000000,"attempt":1767830835000003,"since":1767830835000000,"wait":{"reason":"no_eligible_target","message":"every target is ruled out: 1 that refused it","detail":{"refused":1}},"placement":{"target":"n1","shard":"n1","at":1767830835000000,"decision":[0,false,[["targets",1],["fit",1]],0.75]},"refusal":{"at":1767830838000000,"message":"on n1"},"skips":{"n1":{"cause":"refused","until":1767917238000000}},"refs":["5bb8704ba20e4201980ff4af95b8a832"]}');
ALTER TABLE ONLY public.billet_schema
    ADD CONSTRAINT billet_schema_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.gangs
    ADD CONSTRAINT gangs_key PRIMARY KEY (pool, gang);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_key PRIMARY KEY (pool, stream);
ALTER TABLE ONLY public.listings
    ADD CONSTRAINT listings_key PRIMARY KEY (pool, workload, target);
ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT outbox_key PRIMARY KEY (pool, seq);
ALTER TABLE ONLY public.pools
    ADD CONSTRAINT pools_key PRIMARY KEY (pool);
ALTER TABLE ONLY public.queues
    ADD CONSTRAINT queues_key PRIMARY KEY (pool, queue);
ALTER TABLE ONLY public.replicas
    ADD CONSTRAINT replicas_key PRIMARY KEY (replica);
ALTER TABLE ONLY public.reservations
    ADD CONSTRAINT reservations_key PRIMARY KEY (pool, target, workload);
ALTER TABLE ONLY public.targets
    ADD CONSTRAINT targets_key PRIMARY KEY (pool, target);
ALTER TABLE ONLY public.targets
    ADD CONSTRAINT targets_shard UNIQUE (shard, pool) DEFERRABLE INITIALLY DEFERRED;
ALTER TABLE ONLY public.tombstones
    ADD CONSTRAINT tombstones_key PRIMARY KEY (pool, kind, name);
ALTER TABLE ONLY public.watches
    ADD CONSTRAINT watches_key PRIMARY KEY (pool, target, workload);
ALTER TABLE ONLY public.workloads
    ADD CONSTRAINT workloads_key PRIMARY KEY (pool, workload);
CREATE INDEX gangs_changed ON public.gangs USING btree (pool, revision) WHERE (revision > 0);
CREATE INDEX pools_due ON public.pools USING btree (next_round_at) WHERE (next_round_at IS NOT NULL);
CREATE INDEX queues_changed ON public.queues USING btree (pool, revision) WHERE (revision > 0);
CREATE INDEX targets_changed ON public.targets USING btree (pool, revision) WHERE (revision > 0);
CREATE INDEX tombstones_age ON public.tombstones USING btree (removed_at);
CREATE INDEX tombstones_changed ON public.tombstones USING btree (pool, revision) WHERE (revision > 0);
CREATE INDEX workloads_changed ON public.workloads USING btree (pool, revision) WHERE (revision > 0);
CREATE INDEX workloads_due ON public.workloads USING btree (due_at, pool) WHERE (due_at IS NOT NULL);
