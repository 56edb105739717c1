package io.weirgate.spring;

import io.weirgate.Decision;
import io.weirgate.LimitStatus;
import io.weirgate.internal.HttpDecision;
import jakarta.servlet.ServletRequest;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;

/** The bean that stands for an application's limits. */
public final class Weirgate {
    private final Engines engines;

    Weirgate(Engines engines) {
        this.engines = engines;
    }

    /** What the limits have decided about a request so far. If it met none, it is allowed and has no limits. */
    public static Decision decision(ServletRequest request) {
        HttpDecision decided = RequestLimiter.latest(request);
        return decided == null ? Unlimited.DECISION : decided.decision();
    }

    /** The metrics of {@code weirgate.policy} or {@code weirgate.limit}, in Prometheus's text format. */
    public String metrics() {
        return engines.forFilter() == null ? "" : engines.forFilter().metrics();
    }

    private record Unlimited(int status, boolean degraded, long delayMs, OptionalLong retryAfterMs,
            List<String> deniedBy, List<LimitStatus> limits, Optional<LimitStatus> binding, Optional<String> ticket)
            implements Decision {
        static final Decision DECISION = new Unlimited(
                200, false, 0, OptionalLong.of(0), List.of(), List.of(), Optional.empty(), Optional.empty());

        @Override
        public boolean settle(Map<String, ?> settlement) {
            return false;
        }
    }
}
