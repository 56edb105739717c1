import io.weirgate.Limiter;

/** Needs only the jar. The count outlives the process, so a second run is cut short. */
public class Plain {
    public static void main(String[] arguments) {
        Limiter mail = Limiter.of("5/24h");
        for (int letter = 0; letter < 3; letter++) {
            System.out.println(mail.check("ann").allowed() ? "sent" : "refused");
        }
    }
}
