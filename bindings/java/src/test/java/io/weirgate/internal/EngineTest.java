package io.weirgate.internal;

import static org.assertj.core.api.Assertions.assertThat;

import io.weirgate.LimitStatus;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** What Spring's filter and annotations get from their engines. A servlet thread would sleep through these delays. */
class EngineTest {
    private static final RequestHead HEAD = new RequestHead(null, null, null, "192.0.2.1", List.of(), null, Map.of());

    private static Engine open(Map<String, ?> rule) {
        return new Engine(Map.of("rules", List.of(rule), "store", "memory"), Setup.plain());
    }

    private static Engine queue(String name, String limit) {
        return open(Map.of("name", name, "limit", limit, "algorithm", "leaky_bucket", "queue", 2));
    }

    private static HttpDecision admit(Engine engine, HttpDecision earlier) {
        return engine.admit(needs -> HEAD, earlier, false);
    }

    @Test
    void theDelaysOfTwoEnginesAreEachWaitedOnceAndAddUp() {
        Engine filter = queue("filter", "1/hour");
        Engine annotation = queue("annotation", "2/hour");
        assertThat(admit(annotation, admit(filter, null)).decision().delayMs()).isZero();
        HttpDecision first = admit(filter, null);
        HttpDecision both = admit(annotation, first);
        assertThat(first.waitMs()).isBetween(3_000_000L, 3_600_000L);
        assertThat(both.waitMs()).isBetween(1_200_000L, 1_800_000L);
        assertThat(both.decision().delayMs()).isEqualTo(first.waitMs() + both.waitMs());
        assertThat(both.decision().limits()).extracting(LimitStatus::name).containsExactly("filter", "annotation");
    }

    @Test
    void settlingReachesTheEarlierEngine() {
        Engine tokens = open(Map.of("name", "tokens", "limit", "1000/2400h", "cost", "tokens", "estimate", 100));
        HttpDecision both = admit(open(Map.of("name", "plain", "limit", "5/hour")), admit(tokens, null));
        assertThat(both.decision().settle(Map.of("tokens", 300))).isTrue();
        assertThat(admit(tokens, null).decision().remaining()).hasValue(600);
    }
}
