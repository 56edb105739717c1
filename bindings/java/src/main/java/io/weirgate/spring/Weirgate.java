package io.weirgate.spring;

import io.weirgate.ClientActions;
import io.weirgate.Decision;
import jakarta.servlet.ServletRequest;

/** The bean that stands for a servlet application's limits: its filter's, and those of its annotations. */
public final class Weirgate extends ClientActions {
    private final Engines engines;

    Weirgate(Engines engines) {
        super(engines.all());
        this.engines = engines;
    }

    /** What the limits have decided about a request so far. If it met none, it is allowed and has no limits. */
    public static Decision decision(ServletRequest request) {
        return Unlimited.decisionOf(ServletAdapter.latest(request));
    }

    /** The metrics of {@code weirgate.policy} or {@code weirgate.limit}, in Prometheus's text format. */
    public String metrics() {
        return engines.filterMetrics();
    }
}
