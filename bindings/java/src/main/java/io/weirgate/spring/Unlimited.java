package io.weirgate.spring;

import io.weirgate.Admission;
import io.weirgate.Decision;
import io.weirgate.LimitStatus;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;

/** The decision on a request that has met no limit. */
record Unlimited(int status, boolean degraded, long delayMs, OptionalLong retryAfterMs, List<String> deniedBy,
        List<LimitStatus> limits, Optional<LimitStatus> binding, Optional<String> ticket) implements Decision {
    private static final Decision DECISION = new Unlimited(
            200, false, 0, OptionalLong.of(0), List.of(), List.of(), Optional.empty(), Optional.empty());

    /** The admission's decision, or this one if the admission is null. */
    static Decision decisionOf(Admission admission) {
        return admission == null ? DECISION : admission.decision();
    }

    @Override
    public boolean settle(Map<String, ?> settlement) {
        return false;
    }
}
