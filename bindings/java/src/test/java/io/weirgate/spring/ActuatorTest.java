package io.weirgate.spring;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import org.junit.jupiter.api.Test;

class ActuatorTest {
    private static final String PROBES = "management.endpoint.health.probes.enabled=true";
    private static final String SHORT_PATHS = "management.endpoint.health.probes.add-additional-paths=true";

    @Test
    void probesAreNotLimitedWhereverTheyAreMapped() {
        try (App app = new App(Routes.class, "weirgate.limit=0/hour", PROBES, SHORT_PATHS,
                "server.servlet.context-path=/shop", "spring.mvc.servlet.path=/api",
                "management.endpoints.web.base-path=/ops", "management.endpoints.web.path-mapping.health=up")) {
            for (String probe : List.of("/ops/up", "/ops/up/liveness", "/ops/up/readiness", "/livez", "/readyz")) {
                assertThat(app.statuses("/shop/api" + probe)).as(probe).containsExactly(200);
            }
            for (String other : List.of("/a", "/ops", "/ops/upper", "/ops/up/../../a", "/ops/up/%2e%2e/%2e%2e/a")) {
                assertThat(app.statuses("/shop/api" + other)).as(other).containsExactly(429);
            }
        }
    }

    @Test
    void micrometerGetsTheMetricsOfTheFilterAndTheAnnotations() {
        try (App app = new App(Routes.class, "weirgate.limit=3/hour", "weirgate.name=site",
                "weirgate.exempt=/actuator/prometheus", "management.endpoints.web.exposure.include=prometheus")) {
            assertThat(app.statuses("/a", "/annotated", "/annotated", "/a")).containsExactly(200, 200, 200, 429);
            App.eventually(() -> app.get("/actuator/prometheus").body()
                    .contains("weirgate_decisions_total{outcome=\"refused\",rule=\"site\"} 1"));
            assertThat(app.get("/actuator/prometheus").body()).contains(
                    "weirgate_decisions_total{outcome=\"allowed\",rule=\"site\"} 3",
                    "weirgate_requests_total{limiter=\"annotations\",outcome=\"allowed\"} 2",
                    "weirgate_remaining_ratio_histogram{le=\"+Inf\",rule=\"site\"} 4",
                    "weirgate_store_up 1");
        }
    }
}
