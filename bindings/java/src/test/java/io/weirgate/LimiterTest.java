package io.weirgate;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class LimiterTest {
    @BeforeEach
    void forget() {
        Limiter.forgetMemory();
    }

    private static Limiter inMemory(Map<String, ?> options) {
        Map<String, Object> all = new HashMap<>(options);
        all.put("store", "memory");
        return Limiter.of(all);
    }

    @Test
    void admitsItsCountAndThenSaysWhenToRetry() {
        Limiter limiter = inMemory(Map.of("limit", "2/hour", "name", "api"));
        assertThat(limiter.peek("ann").allowed()).isTrue();
        assertThat(limiter.check("ann").limits())
                .containsExactly(new LimitStatus("api", "api", 2, 1, 1_800_000, false));
        assertThat(limiter.check("ann").retryAfterMs()).hasValue(0);
        Decision refused = limiter.check("ann");
        assertThat(refused.status()).isEqualTo(429);
        assertThat(refused.deniedBy()).containsExactly("api");
        assertThat(refused.retryAfterMs().orElseThrow()).isBetween(1_700_000L, 1_800_000L);
        assertThat(limiter.check(Map.of("user", "bob", "cost", 3)).retryAfterMs()).isEmpty();
        assertThat(limiter.check(Map.of("user", "bob", "cost", 2.0)).remaining()).hasValue(0);
        assertThat(limiter.metrics()).contains("weirgate_");
    }

    @Test
    void threadsAndLimitersOnOneFolderCountTogether(@TempDir Path folder) throws Exception {
        Map<String, ?> options = Map.of("limit", "100/240h", "store", "file:" + folder);
        List<Limiter> limiters = List.of(Limiter.of(options), Limiter.of(options));
        List<Callable<Boolean>> calls = IntStream.range(0, 400)
                .<Callable<Boolean>>mapToObj(turn -> () -> limiters.get(turn % 2).check("ann").allowed())
                .toList();
        ExecutorService threads = Executors.newFixedThreadPool(8);
        assertThat(threads.invokeAll(calls)).map(call -> call.get()).filteredOn(allowed -> allowed).hasSize(100);
        threads.shutdown();
    }

    @Test
    void aBareValueIsTheKeysValueAndAnUnknownAttributeIsAnError() {
        Limiter limiter = Limiter.of(Map.of("limit", "1/hour", "key", "ip"));
        assertThat(List.of("192.0.2.1", "192.0.2.2", "192.0.2.1")).map(ip -> limiter.check(ip).allowed())
                .containsExactly(true, true, false);
        assertThat(limiter.peek("192.0.2.2").allowed()).isFalse();
        assertThatIllegalArgumentException().isThrownBy(() -> limiter.check(Map.of("userId", 7)))
                .withMessageContaining("userId");
    }

    @Test
    void aTestMovesTheClock() {
        Limiter limiter = Limiter.of("1/hour");
        assertThat(limiter.check("ann").allowed()).isTrue();
        Limiter.advanceClock(Duration.ofMinutes(50));
        assertThat(limiter.check("ann").allowed()).isFalse();
        Limiter.advanceClock(Duration.ofMinutes(10));
        assertThat(limiter.check("ann").allowed()).isTrue();
        assertThatIllegalArgumentException().isThrownBy(() -> Limiter.advanceClock(Duration.ofSeconds(-1)));
    }

    @Test
    void ticketsSettleCostsAndFreeSlots() {
        Limiter tokens = inMemory(Map.of("limit", "1000/240h", "cost", "tokens", "estimate", 100));
        Decision estimated = tokens.check("ann");
        assertThat(estimated.settle(Map.of("tokens", 700))).isTrue();
        assertThat(estimated.settle(Map.of("tokens", 700))).isFalse();
        assertThat(tokens.check("ann").remaining()).hasValue(200);

        Limiter slots = inMemory(Map.of("concurrency", 1, "slotTimeout", Duration.ofHours(1)));
        String ticket = slots.check("ann").ticket().orElseThrow();
        assertThat(slots.check("ann").allowed()).isFalse();
        assertThat(slots.renew(ticket)).isTrue();
        assertThat(slots.settle(ticket, Map.of())).isTrue();
        assertThat(slots.check("ann").allowed()).isTrue();
    }

    @Test
    void distinctKeysCountApartWhateverTheyHold() throws Exception {
        Limiter limiter = inMemory(Map.of("limit", "1/hour"));
        String wide = "x".repeat(1000);
        List<String> users = List.of("a", "a\0", "a?", "aé", "a😀", "a😁", "\"\\\n", wide + 1, wide + 2);
        assertThat(users).allMatch(user -> limiter.check(user).allowed());
        assertThat(users).noneMatch(user -> limiter.check(user).allowed());
        assertThat(limiter.check(Map.of("ip", InetAddress.getByName("192.0.2.1"))).allowed()).isTrue();
        assertThat(limiter.check(Map.of("ip", "192.0.2.1")).allowed()).isFalse();
    }

    @Test
    void optionsKeepTheirTextAndLongAnswersArriveWhole() {
        String odd = "\"a\\b\"\n😀";
        List<?> rules = IntStream.range(0, 30)
                .mapToObj(number -> Map.of("name", "r" + number, "limit", "5/hour", "match", Map.of("user", odd)))
                .toList();
        Limiter limiter = inMemory(Map.of("rules", rules));
        assertThat(limiter.check(odd).limits()).hasSize(30).allMatch(limit -> limit.remaining() == 4);
        assertThat(limiter.check("ann").limits()).isEmpty();
    }

    @Test
    void badOptionsNameThemselves(@TempDir Path folder) throws Exception {
        Path policy = Files.writeString(folder.resolve("p.yaml"), "rules:\n  - limit: often\n");
        assertThatIllegalArgumentException().isThrownBy(() -> Limiter.of(policy)).withMessageContaining("p.yaml:2");
        assertThatIllegalArgumentException().isThrownBy(() -> Limiter.of("often")).withMessageContaining("`limit`");
        Map.of("slotTimout", "`slotTimeout`", "algorithm", "`algorithm`").forEach((option, named) ->
                assertThatThrownBy(() -> inMemory(Map.of(option, "x"))).hasMessageContaining(named));
        assertThatThrownBy(() -> inMemory(Map.of("burst", Double.NaN))).hasMessageContaining("`burst`");
        assertThatThrownBy(() -> Limiter.of(Map.of("store", "file:" + policy))).isInstanceOf(WeirgateException.class);
    }

    @Test
    void badAttributesAreRefusedAndChargeNothing() {
        Limiter limiter = inMemory(Map.of("limit", "1/hour", "key", "global"));
        for (Object user : List.of(new Object(), "a\ud800", "\udc00a", "\ud800𐀀", Double.NaN)) {
            assertThatIllegalArgumentException().isThrownBy(() -> limiter.check(Map.of("user", user)))
                    .withMessageContaining("`user`");
        }
        assertThatIllegalArgumentException().isThrownBy(() -> limiter.check(Map.of("cost", -1)))
                .withMessageContaining("cost");
        assertThat(limiter.check("ann").allowed()).isTrue();
    }

    /** Only a debug build of the library can be asked to panic. */
    @Test
    void aPanicBecomesAnException() {
        Limiter limiter = inMemory(Map.of("limit", "1/hour"));
        assertThatThrownBy(() -> limiter.check(Map.of("weirgate_panic", true)))
                .isInstanceOf(WeirgateException.class)
                .hasMessageContaining("panicked");
        assertThat(limiter.check("ann").allowed()).isTrue();
    }
}
